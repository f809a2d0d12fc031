/** A signal is a typed message to a running workflow. It is stored, and waits until the body takes it. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { checkName } from "../internal/checks.ts"
import { type SchemaOf, toSchema } from "../internal/schemas.ts"
import type { SendOptions } from "./contract/options.ts"
import { encoderKey, type Encodes, toSignalRequest } from "./contract/requests.ts"
import { type Starter, useStarter } from "./contract/service.ts"
import { makeCodec, type PayloadOf, type PayloadSchema } from "./model/codec.ts"
import { CurrentRun } from "./model/CurrentRun.ts"
import { noteChannel } from "./model/secretChannels.ts"
import {
  type AccessReason,
  accessReasons,
  type ValueReason,
  valueReasons,
  withDeclaredReasons,
  type WorkflowErrorOf
} from "./contract/reasons.ts"

export type { SendOptions } from "./contract/options.ts"
export type { Encodes } from "./contract/requests.ts"

/** The definition of a signal: its name and its Schema. `_Name` lets `receiveAny` tell signals apart. */
export interface Signal<A, P = unknown, _Name extends string = string> extends Encodes {
  /** A struct if it was declared as fields. `P` is its exact type, which an annotation may leave out. */
  readonly payloadSchema: P & Schema.Codec<A, unknown>
  /**
   * Takes the run's oldest unread signal of this name, or waits for such a signal. Interrupting the wait loses no
   * signal.
   *
   * The wait never loses to a later timer while a signal is in the inbox. A backlog stays in the inbox, so a body that
   * continues as new gets through any number of signals. A cancellation passes a backlog, and so does a signal of
   * another name that the body waits for.
   */
  readonly receive: Effect.Effect<A, never, CurrentRun>
  /** Takes every unread signal of this name, without waiting. A body that ends right after this misses no signal. */
  readonly receiveAll: Effect.Effect<ReadonlyArray<A>, never, CurrentRun>
  /** Returns once the signal is stored. It fails if the run does not exist or has ended. It also works in a body. */
  readonly send: (
    runId: string,
    value: A,
    options?: SendOptions
  ) => Effect.Effect<void, WorkflowErrorOf<AccessReason | ValueReason | "AlreadyEnded" | "KeyReused">, Starter>
}

/**
 * Defines a signal, from a Schema or the fields of a struct. Throws a `RangeError` if its name is invalid.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Signal } from "effect-pulse"
 *
 * const Approved = Signal.make("Approved", { by: Schema.String })
 * const inBody = Effect.timeoutOption(Approved.receive, "3 days")
 * const fromOutside = Approved.send("order:17", { by: "Ada" })
 * ```
 */
export const make = <const P extends PayloadSchema = Schema.Void, const Name extends string = string>(
  name: Name,
  schema?: P
): Signal<PayloadOf<P>, SchemaOf<P>, Name> => {
  const codec = makeCodec(`Signal "${name}"`, schema ?? Schema.Void)
  const codecs = new Map([[name, codec]])
  noteChannel({ signal: name }, codec)
  const signal: Signal<PayloadOf<P>, SchemaOf<P>, Name> = {
    name: checkName("A signal's name", name),
    payloadSchema: toSchema(schema, Schema.Void),
    [encoderKey]: codec,
    receive: CurrentRun.use((run) => Effect.map(run.receive(codecs), ({ value }) => value as PayloadOf<P>)),
    receiveAll: CurrentRun.use((run) => run.receiveAll(name, codec) as Effect.Effect<Array<PayloadOf<P>>>),
    send: (runId, value, options) =>
      withDeclaredReasons(
        [...accessReasons, ...valueReasons, "AlreadyEnded", "KeyReused"],
        Effect.flatMap(toSignalRequest(signal, runId, value, options), (request) =>
          useStarter((starter) => starter.signal(request))
        )
      )
  }
  return signal
}

/** What `receiveAny` gives for each of its signals: the signal's name, and a value of its type. */
export type Received<S> =
  S extends Signal<infer A, unknown, infer Name> ? { readonly signal: Name; readonly value: A } : never

/**
 * Takes the oldest unread signal that has any of several names, or waits for such a signal. Unlike a race of their
 * `receive`s, it keeps the order in which the signals came.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Signal } from "effect-pulse"
 *
 * const Add = Signal.make("Add", Schema.String)
 * const Clear = Signal.make("Clear")
 *
 * const nextCart = (cart: ReadonlyArray<string>) =>
 *   Effect.map(Signal.receiveAny([Add, Clear]), (next) => (next.signal === "Add" ? [...cart, next.value] : []))
 * ```
 */
export const receiveAny = <const S extends readonly [Encodes, ...Array<Encodes>]>(
  signals: S
): Effect.Effect<Received<S[number]>, never, CurrentRun> => {
  const codecs = new Map(signals.map((signal) => [signal.name, signal[encoderKey]]))
  return CurrentRun.use((run) => run.receive(codecs) as Effect.Effect<Received<S[number]>>)
}
