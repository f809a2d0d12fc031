/**
 * Starts and signals runs as part of the app's own transaction. The request is a row in the app's database, so it commits
 * or rolls back with the app's writes, and is then handed to any engine.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { checkOptionNames } from "../internal/options.ts"
import type { SendOptions } from "../runtime/contract/options.ts"
import type { Engine, Starter } from "../runtime/contract/service.ts"
import type { IfExists } from "../runtime/model/history.ts"
import type { WorkflowError } from "../runtime/model/WorkflowError.ts"
import {
  type ValueReason,
  valueReasons,
  withDeclaredReasons,
  type WorkflowErrorOf
} from "../runtime/contract/reasons.ts"
import type { Signal } from "../runtime/Signal.ts"
import type { StartOrSignalOptions, Workflow } from "../runtime/Workflow.ts"
import { checkTable } from "./appTables.ts"
import { addSignal, addStart, addStartOrSignal } from "./requests.ts"
import type { NewRow } from "./rows.ts"
import { defaultOutbox } from "./schema.ts"
import { makeOutbox, type OutboxService } from "./service.ts"
import type { Statement } from "./statement.ts"

export type { Statement } from "./statement.ts"

/**
 * A row that the engine has refused, or that no relay can decrypt. It holds up the later rows of its run and of its
 * `inOrder` key.
 *
 * The engine refuses a signal whose run does not exist or has ended, and a start whose id has another payload.
 */
export interface Refused {
  /** Identifies the row, for `retry` and `discard`. */
  readonly id: string
  /** The id of the row's run. */
  readonly run: string
  readonly reason: string
}

/** What `layer` provides. Use it through the functions of this module. `_Fix` shows in type errors. */
export class Outbox<_Fix = "provide Outbox.layer() with Layer.provideMerge"> extends Context.Service<
  Outbox,
  OutboxService
>()("effect-pulse/Outbox") {}

/** How to start a run or a job through the outbox. */
export type StartOptions<Options> = Omit<Options, "ifExists" | "detached" | "onParentEnd"> & {
  /**
   * As for a plain start, but checked when the row reaches the engine. By then `"fail"` would have no caller to tell.
   */
  readonly ifExists?: Exclude<IfExists, "fail"> | undefined
}

/** A workflow, or an activity that is started as a job. */
export interface Startable<Payload, Options> {
  readonly start: (payload: Payload, options?: Options) => Effect.Effect<unknown, WorkflowError, Starter>
}

/**
 * Stores the start of a workflow or a job, in the current transaction if there is one, and gives the id that its run will
 * have. A `delay`, a `debounce` and a `timeout` count from when it reaches the engine.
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
  definition: Startable<Payload, Options>,
  payload: NoInfer<Payload>,
  options?: StartOptions<NoInfer<Options>>
): Effect.Effect<{ readonly id: string }, WorkflowErrorOf<ValueReason> | SqlError, Outbox> =>
  withDeclaredReasons(
    valueReasons,
    Outbox.use((outbox) => addStart(outbox, definition.start(payload, options as Options)))
  )

/**
 * Stores a signal for a run, in the current transaction if there is one. It arrives after all that was stored for that
 * run before.
 *
 * A signal that finds no run follows that run's start, if it was stored in the same transaction as the start or at most
 * a second earlier. Otherwise its row is refused.
 */
export const signal = <A>(
  definition: Signal<A>,
  runId: string,
  value: NoInfer<A>,
  options?: SendOptions
): Effect.Effect<void, WorkflowErrorOf<ValueReason> | SqlError, Outbox> =>
  withDeclaredReasons(
    valueReasons,
    Outbox.use((outbox) => addSignal(outbox, definition.send(runId, value, options)))
  )

/** Stores a workflow's `startOrSignal`, in the current transaction if there is one. */
export const startOrSignal = <Payload, A>(
  workflow: Pick<Workflow<Payload, unknown, unknown>, "startOrSignal">,
  payload: NoInfer<Payload>,
  options: StartOrSignalOptions<A>
): Effect.Effect<{ readonly id: string }, WorkflowErrorOf<ValueReason> | SqlError, Outbox> =>
  withDeclaredReasons(
    valueReasons,
    Outbox.use((outbox) => addStartOrSignal(outbox, workflow.startOrSignal(payload, options)))
  )

/** Runs calls of this module, and returns their rows as one statement instead of storing them. */
const collect = Effect.fnUntraced(function* <A, E, R>(calls: Effect.Effect<A, E, R>) {
  const [outbox, rows] = [yield* Outbox, new Array<NewRow>()]
  const add = (row: NewRow) => Effect.sync(() => void rows.push(row))
  const result = yield* Effect.provideService(calls, Outbox, { ...outbox, add })
  const insert: Effect.Effect<Statement, WorkflowErrorOf<"Invalid">> = withDeclaredReasons(
    ["Invalid"],
    outbox.handOut(rows)
  )
  return [result, yield* insert] as const
})

/**
 * `start` for a transaction of another driver, such as pg, Drizzle, Prisma or Kysely. It stores nothing, and gives the
 * INSERT that does, with the id that the run will have.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Activity } from "effect-pulse"
 * import * as Outbox from "effect-pulse/Outbox"
 *
 * declare const client: { query(text: string, values: Array<unknown>): Promise<unknown> }
 *
 * const Mail = Activity.make("Mail", { payload: { to: Schema.String } })
 *
 * const welcome = Effect.fnUntraced(function* (to: string) {
 *   const { text, values } = yield* Outbox.statement(Mail, { to }, { id: `welcome:${to}` })
 *   yield* Effect.tryPromise(() => client.query(text, values))
 * })
 * ```
 */
export const statement = <Payload, Options>(
  definition: Startable<Payload, Options>,
  payload: NoInfer<Payload>,
  options?: StartOptions<NoInfer<Options>>
): Effect.Effect<Statement & { readonly id: string }, WorkflowErrorOf<ValueReason> | SqlError, Outbox> =>
  Effect.map(collect(start(definition, payload, options)), ([run, insert]) => ({ ...insert, ...run }))

/**
 * One INSERT for everything that an Effect stores with `start`, `signal` and `startOrSignal`. A driver accepts about
 * 5,000 rows in one statement.
 */
export const statementOf = <E, R>(
  calls: Effect.Effect<unknown, E, R>
): Effect.Effect<Statement, E | WorkflowErrorOf<"Invalid">, R | Outbox> =>
  Effect.map(collect(calls), ([, insert]) => insert)

/** The rows that the engine has refused, oldest first. */
export const refused: Effect.Effect<ReadonlyArray<Refused>, SqlError, Outbox> = Outbox.use(({ table }) =>
  Effect.map(table.refused, (rows) => rows.map(({ id, reason, run }) => ({ id, run, reason })))
)

/** Hands a refused row to the engine again. `false` if there is no such row. */
export const retry = (id: string): Effect.Effect<boolean, SqlError, Outbox> =>
  Outbox.use(({ table, wake }) => Effect.tap(table.retry(id), wake))

/** Removes a refused row, so that the rows behind it go on. `false` if there is no such row. */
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
  return Layer.effect(Outbox, makeOutbox(checkTable("table", options.table ?? defaultOutbox)))
}
