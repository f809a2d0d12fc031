/** A state is a typed value that a body sets, and that anyone can read with no worker, also after the run has ended. */
import * as Effect from "effect/Effect"
import { constFalse } from "effect/Function"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { checkName } from "../internal/checks.ts"
import { type SchemaOf, toSchema } from "../internal/schemas.ts"
import { Engine } from "./contract/service.ts"
import { codecErrorReason } from "./decider/outcome.ts"
import { toEncoded } from "./model/admission.ts"
import { type CodecError, makeCodec, type PayloadOf, type PayloadSchema } from "./model/codec.ts"
import { CurrentRun } from "./model/CurrentRun.ts"
import { WorkflowError } from "./model/WorkflowError.ts"
import {
  type AccessReason,
  accessReasons,
  streamWithDeclaredReasons,
  type ValueReason,
  valueReasons,
  withDeclaredReasons,
  type WorkflowErrorOf
} from "./contract/reasons.ts"

/** The definition of a state: its name and its Schema. */
export interface State<A, S = unknown> {
  readonly name: string
  /** A struct if it was declared as fields. `S` is its exact type, which an annotation may leave out. */
  readonly schema: S & Schema.Codec<A, unknown>
  /**
   * Sets the state, in a body. Setting is not a step: the value is stored with the run's next write, and runs in flight
   * still replay. The value outlasts `continueAsNew`, but the body cannot read it back, so pass what the body needs in
   * the payload.
   */
  readonly set: (value: A) => Effect.Effect<void, WorkflowErrorOf<ValueReason>, CurrentRun>
  /** The state's latest stored value, if the run has set a value. It fails if the run does not exist. */
  readonly get: (runId: string) => Effect.Effect<Option.Option<A>, WorkflowErrorOf<AccessReason>, Engine>
  /**
   * The state's current value and then each newer value, until the run ends. A value that is soon replaced may be left
   * out, but the last value never is.
   */
  readonly changes: (runId: string) => Stream.Stream<A, WorkflowErrorOf<AccessReason>, Engine>
}

/**
 * Defines a state, from a Schema or the fields of a struct. Throws a `RangeError` if its name is invalid.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { State, Workflow } from "effect-pulse"
 *
 * const Stage = State.make("Stage", Schema.String)
 * const order = Workflow.make("Order").implement(() => Effect.andThen(Stage.set("packing"), Effect.sleep("1 day")))
 * const stageNow = Stage.get("order:A-17")
 * ```
 */
export const make = <const S extends PayloadSchema>(name: string, schema: S): State<PayloadOf<S>, SchemaOf<S>> => {
  const codec = makeCodec(`State "${name}"`, schema)
  const decode = (id: string, json: Schema.Json): Effect.Effect<PayloadOf<S>, WorkflowError> =>
    Effect.mapError(
      Effect.fromResult(codec.decode(json) as Result.Result<PayloadOf<S>, CodecError>),
      (error) => new WorkflowError({ id, reason: codecErrorReason("state", error) })
    )
  return {
    name: checkName("A state's name", name),
    schema: toSchema(schema, Schema.Void),
    set: (value) =>
      withDeclaredReasons(
        valueReasons,
        CurrentRun.use((run) => {
          const json = toEncoded(codec, value, { ...run, allowsInexact: constFalse })
          const reason = Result.isSuccess(json)
            ? run.setState(name, json.success.json)
            : codecErrorReason("state", json.failure)
          return reason ? new WorkflowError({ id: run.id, reason }) : Effect.void
        })
      ),
    get: (id) =>
      withDeclaredReasons(
        accessReasons,
        Effect.flatMap(
          Engine.use((engine) => engine.state(id, name)),
          Option.match({ onNone: () => Effect.succeedNone, onSome: (json) => Effect.asSome(decode(id, json)) })
        )
      ),
    changes: (id) =>
      streamWithDeclaredReasons(
        accessReasons,
        Stream.mapEffect(Stream.unwrap(Engine.useSync((engine) => engine.stateChanges(id, name))), (json) =>
          decode(id, json)
        )
      )
  }
}
