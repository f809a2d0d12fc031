import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Store } from "../store/Store.ts"
import { serve } from "../worker/serve.ts"
import { makeBackend } from "./backend.ts"
import { makeClient } from "./client.ts"
import { makeInspector } from "./inspect.ts"
import type { Engine } from "./service.ts"
import { describeTaskList } from "./taskLists.ts"

/** The engine over any store. */
export const makeEngine = (store: Store): Effect.Effect<Engine["Service"], never, Scope.Scope> =>
  Effect.map(makeBackend(store), (backend) => ({
    ...makeClient(backend),
    ...makeInspector(backend),
    describeTaskList: (name) => describeTaskList(backend, name),
    serve: (settings, registry) => serve(backend, settings, registry)
  }))
