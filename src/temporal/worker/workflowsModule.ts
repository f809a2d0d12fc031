// The user's module of workflow handlers, as this process loads it beside its bundle.
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { resolve } from "node:path"
import { fileURLToPath, pathToFileURL } from "node:url"
import { messageOf } from "../../internal/text.ts"
import { buildRegistry, type Handlers, type Registry } from "../../runtime/model/handler.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import { exportedHandlers } from "../protocol/exportedHandlers.ts"

/** A module, with the workflows that it exports. */
export interface WorkflowsModule extends Pick<Registry, "workflows"> {
  readonly path: string
  /** Adds the module's handlers to a worker's own handlers. */
  readonly besides: <H extends Handlers>(handlers: H) => H
}

/** The module of the deploy that is being checked. */
export const CheckedModule = Context.Reference<WorkflowsModule | undefined>("effect-pulse/Temporal/CheckedModule", {
  defaultValue: () => undefined
})

/** Imports a module, and sets its handlers up as the sandbox will. */
export const loadWorkflows = Effect.fnUntraced(function* (
  file: URL | string
): Effect.fn.Return<WorkflowsModule, StoreError> {
  const path = typeof file === "string" && !file.startsWith("file:") ? resolve(file) : fileURLToPath(file)
  const refuse = (problem: string): StoreError => new StoreError({ message: `The workflows module ${path} ${problem}` })
  const module = yield* Effect.tryPromise({
    try: () => import(pathToFileURL(path).href),
    catch: (error) => refuse(`cannot be loaded: ${messageOf(error)}`)
  })
  const exported = exportedHandlers(module)
  const { workflows } = yield* Effect.mapError(
    Effect.try(() => Effect.runSync(Effect.scoped(buildRegistry(exported)))),
    (error) => refuse(`exports a handler that cannot be set up in a sandbox: ${messageOf(error)}`)
  )
  if (workflows.size === 0) return yield* refuse("exports no workflow handler.")
  return { path, workflows, besides: (handlers) => [...new Set([...handlers, ...exported])] as never }
})
