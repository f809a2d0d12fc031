/**
 * Starts and signals runs as part of the app's own transaction. The request is a row in the app's database, so it commits
 * or rolls back with the app's writes, and is then handed to any engine.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { uniqueId } from "../internal/ids.ts"
import { checkOptionNames } from "../internal/options.ts"
import type { SendOptions } from "../runtime/contract/options.ts"
import { Engine, type Starter, traced } from "../runtime/contract/service.ts"
import { requestOf, toStoredStart } from "../runtime/contract/storedStart.ts"
import type { SignalRequest, StartRequest } from "../runtime/model/Starter.ts"
import { WorkflowError } from "../runtime/model/WorkflowError.ts"
import type { Signal } from "../runtime/Signal.ts"
import { checkTable } from "./names.ts"
import { makeOutbox, type OutboxService } from "./service.ts"

/** A row that the engine has refused, or that no relay can decrypt. It holds up the later rows of its run, and no others. */
export interface Refused {
  /** Names the row, for `retry` and `discard`. */
  readonly id: string
  /** The id of its run. */
  readonly run: string
  readonly reason: string
}

/** What `layer` provides. Use it through the functions of this module. `_Fix` shows in type errors. */
export class Outbox<_Fix = "provide Outbox.layer() with Layer.provideMerge"> extends Context.Service<
  Outbox,
  OutboxService
>()("effect-pulse/Outbox") {}

/** The request that a `start` or a `send` makes of the outbox's engine, whose encryption decides what may be stored. */
const requestTo = <Request extends StartRequest | SignalRequest>(
  call: Effect.Effect<unknown, WorkflowError, Starter>
): Effect.Effect<Request, WorkflowError, Outbox> =>
  Outbox.use(({ engine }) => Effect.provideService(requestOf<Request>(call), Engine, engine))

/** How to start a run or a job through the outbox. It always attaches to a run that has its id. */
export type StartOptions<Options> = Omit<Options, "ifExists" | "detached" | "onParentEnd">

/**
 * Stores the start of a workflow or a job, in the current transaction if there is one, and gives the id that its run will
 * have. A `delay` and a `timeout` count from when it reaches the engine.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Workflow } from "effect-pulse"
 * import * as Outbox from "effect-pulse/Outbox"
 * import { SqlClient } from "effect/sql"
 *
 * const Order = Workflow.make("Order", { payload: { id: Schema.String } })
 *
 * const place = (id: string) =>
 *   SqlClient.SqlClient.use((sql) =>
 *     sql.withTransaction(Effect.andThen(sql`INSERT INTO orders VALUES (${id})`, Outbox.start(Order, { id }, { id })))
 *   )
 * ```
 */
export const start = <Payload, Options>(
  definition: {
    readonly start: (payload: Payload, options?: Options) => Effect.Effect<unknown, WorkflowError, Starter>
  },
  payload: NoInfer<Payload>,
  options?: StartOptions<NoInfer<Options>>
): Effect.Effect<{ readonly id: string }, WorkflowError | SqlError, Outbox> =>
  Effect.gen(function* () {
    const request = yield* requestTo<StartRequest>(definition.start(payload, options as Options))
    const id = request.id ?? uniqueId(yield* Effect.context<never>())
    if (request.ifExists !== "attach") {
      const message = "the outbox may repeat a start, so it takes no ifExists."
      return yield* new WorkflowError({ id, reason: { _tag: "Invalid", message } })
    }
    const { add } = yield* Outbox
    yield* traced({ ...request, id }, (trace) =>
      add(id, () => ({ _tag: "Start", ...toStoredStart(request), ...(trace && { trace }) }))
    )
    return { id }
  })

/** Stores a signal for a run, in the current transaction if there is one. It arrives after all that was stored for that run before. */
export const signal = <A>(
  definition: Signal<A>,
  runId: string,
  value: NoInfer<A>,
  options?: SendOptions
): Effect.Effect<void, WorkflowError | SqlError, Outbox> =>
  Effect.flatMap(requestTo<SignalRequest>(definition.send(runId, value, options)), (request) =>
    Outbox.use(({ add }) =>
      add(runId, (row) => ({
        _tag: "Signal",
        signal: request.signal,
        value: request.value,
        key: request.key ?? row,
        ...(request.key === undefined && { keyless: true })
      }))
    )
  )

/** The rows that the engine has refused, oldest first. */
export const refused: Effect.Effect<ReadonlyArray<Refused>, SqlError, Outbox> = Outbox.use(({ table }) =>
  Effect.map(table.refused, (rows) => rows.map(({ id, reason, run }) => ({ id, run, reason })))
)

/** Hands a refused row to the engine again. `false` if there is no such row. */
export const retry = (id: string): Effect.Effect<boolean, SqlError, Outbox> =>
  Outbox.use(({ table, wake }) => Effect.tap(table.retry(id), wake))

/** Removes a refused row, so that the later rows of its run go on. `false` if there is no such row. */
export const discard = (id: string): Effect.Effect<boolean, SqlError, Outbox> =>
  Outbox.use(({ table, wake }) => Effect.tap(table.discard(id), wake))

/** Where the rows are kept. */
export interface Options {
  /** `"pulse_outbox"` if left out. On PostgreSQL it may begin with a schema and a dot. It is made if it is missing, with `NAME_rounds` beside it. */
  readonly table?: string | undefined
}

/**
 * Keeps the outbox in the database of the app's `SqlClient`, which is PostgreSQL or SQLite, and hands its committed rows to
 * the engine for the life of the Layer. Throws a `RangeError` on an invalid option.
 */
export const layer = (options: Options = {}): Layer.Layer<Outbox, SqlError, SqlClient | Engine> => {
  checkOptionNames("The outbox", options, { table: true })
  return Layer.effect(Outbox, makeOutbox(checkTable("table", options.table)))
}
