// The services that one process's clients and workers share.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { Store } from "../store/Store.ts"
import { Journal } from "./Journal.ts"
import { LocalWorkers } from "./LocalWorkers.ts"
import { Recovery } from "./Recovery.ts"
import { StoreTime } from "./StoreTime.ts"
import { Topics } from "./Topics.ts"
import { layerWaking } from "./wake.ts"
import { Watchers } from "./Watchers.ts"

/** The union of all the shared services. */
export type Services = Store | StoreTime | Journal | Recovery | Topics | Watchers | LocalWorkers

/** `Recovery` closes before `Journal`, so that the writes which a closing journal fails are not retried. */
const layer: Layer.Layer<Exclude<Services, Store>, never, Store> = layerWaking.pipe(
  Layer.provideMerge(Watchers.layer),
  Layer.provideMerge(Recovery.layer),
  Layer.provideMerge(Layer.mergeAll(Journal.layer, StoreTime.layer, Topics.layer, LocalWorkers.layer))
)

/** Connects this process to a store for the life of the Scope. */
export const connect = (store: Store): Effect.Effect<Context.Context<Services>, never, Scope.Scope> =>
  Effect.map(
    Layer.build(Layer.fresh(Layer.provideMerge(layer, Layer.succeed(Store, store)))),
    Context.pick(Store, StoreTime, Journal, Recovery, Topics, Watchers, LocalWorkers)
  )
