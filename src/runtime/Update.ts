/** An update is a typed request to a running workflow. The body answers it or refuses it, and the caller learns which. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { checkName } from "../internal/checks.ts"
import { checkOptionNames, type OptionNames } from "../internal/options.ts"
import { type NothingDropped, type SchemaOf, type Schemas, schemasOf } from "../internal/schemas.ts"
import type { SendOptions } from "./contract/options.ts"
import { toUpdateRequest } from "./contract/requests.ts"
import { Engine } from "./contract/service.ts"
import { type BuiltInError, fromOutcome } from "./decider/outcome.ts"
import { makeCodec, makeResultCodec, type PayloadOf, type PayloadSchema, type Plain } from "./model/codec.ts"
import { CurrentRun, type RequestHandler, type UpdateDefinition } from "./model/CurrentRun.ts"
import { noteChannel } from "./model/secretChannels.ts"
import type { BodyError } from "./Workflow.ts"

/** What a body does with a request. A typed error refuses it, and does not fail the run. */
export type Handler<Payload, Success, Error, R> = (
  request: Payload
) => Effect.Effect<Success | NothingDropped<Success>, Error | BodyError, R>

/** The definition of an update: its name and its Schemas. */
export interface Update<Payload, Success, Error, P = unknown, S = unknown, E = unknown> extends Schemas<
  Payload,
  Success,
  Error,
  P,
  S,
  E
> {
  readonly name: string
  /**
   * Sends a request, and waits for its answer. A repeat with the same `key` gets the first answer, and another
   * value under that key is refused. It fails with `AlreadyEnded` if the run ends first. Interrupting the wait does not take the request back.
   *
   * It works only outside a body. The request waits as a signal does, also across `continueAsNew`, and parks the run if
   * it does not fit the body's Schema. The answer is stored before the caller has it. Code that would answer a past
   * request differently parks the run.
   */
  readonly execute: (
    runId: string,
    request: Payload,
    options?: SendOptions
  ) => Effect.Effect<Success, Error | BuiltInError, Engine>
  /**
   * In a body, answers requests until a request succeeds, and gives that answer. A defect in the handler fails `next`.
   * Of two `next`s in a race only one request succeeds, and not always the earlier request. To keep their order, use
   * one update whose payload is a union.
   */
  readonly next: <R>(handler: Handler<Payload, Success, Error, R>) => Effect.Effect<Success, never, CurrentRun | R>
  /**
   * In a body, answers one request at a time in the background, until the Scope closes. If the Scope closes with
   * success, a request that is being handled is finished first.
   *
   * The body's result is fixed by then, and `continueAsNew` cancels that request instead. To count every request, read
   * your variables after `Effect.scoped(Effect.andThen(Add.serve(add), Effect.sleep("1 day")))`. A defect in the
   * handler is logged.
   */
  readonly serve: <R>(
    handler: Handler<Payload, Success, Error, R>
  ) => Effect.Effect<void, never, CurrentRun | Scope.Scope | R>
}

/** An update's Schemas. */
export interface Options<P, S, E> {
  /** A Schema, or the fields of a struct. Nothing if left out. */
  readonly payload?: P
  readonly success?: S
  readonly error?: E
}

const optionNames: OptionNames<Options<never, never, never>> = { payload: true, success: true, error: true }

const next = Effect.fnUntraced(function* (update: UpdateDefinition, handler: RequestHandler) {
  const run = yield* CurrentRun
  while (true) {
    const exit = yield* run.answer(update, handler)
    if (exit !== undefined && (Exit.isSuccess(exit) || Exit.hasDies(exit))) return yield* Effect.orDie(exit)
  }
})

const serve = Effect.fnUntraced(function* (update: UpdateDefinition, handler: RequestHandler) {
  const run = yield* CurrentRun
  let [isOpen, isHandling] = [true, false]
  const answerOne = Effect.flatMap(
    run.answer(update, handler, () => (isHandling = true)),
    (exit) => {
      isHandling = false
      return exit?._tag === "Failure" && Exit.hasDies(exit)
        ? Effect.logError(`The handler of update "${update.name}" has had a defect.`, exit.cause)
        : Effect.void
    }
  )
  yield* Effect.acquireRelease(Effect.forkDetach(Effect.repeat(answerOne, { while: () => isOpen })), (fiber, exit) => {
    isOpen = false
    return isHandling && Exit.isSuccess(exit) ? Fiber.await(fiber) : Fiber.interrupt(fiber)
  })
})

/**
 * Defines an update. Throws a `RangeError` if its name or an option is invalid.
 *
 * @example
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Update, Workflow } from "effect-pulse"
 *
 * const Decide = Update.make("Decide", { payload: { approved: Schema.Boolean }, success: Schema.Boolean })
 * const Order = Workflow.make("Order", { success: Schema.Boolean })
 *
 * const order = Order.implement(() => Decide.next(({ approved }) => Effect.succeed(approved)))
 * const approve = Decide.execute("order:A-17", { approved: true })
 * ```
 */
export const make = <
  const P extends PayloadSchema = Schema.Void,
  S extends Plain = Schema.Void,
  E extends Plain = Schema.Never
>(
  name: string,
  options: Options<P, S, E> = {}
): Update<PayloadOf<P>, S["Type"], E["Type"], SchemaOf<P>, SchemaOf<S>, SchemaOf<E>> => {
  checkOptionNames(`Update "${name}"`, options, optionNames)
  const definition: UpdateDefinition = {
    name: checkName("An update's name", name),
    payload: makeCodec(`The payload of update "${name}"`, options.payload ?? Schema.Void),
    success: makeResultCodec(`update "${name}"`, options.success),
    error: makeCodec(`An error of update "${name}"`, options.error ?? Schema.Never)
  }
  noteChannel({ signal: name, request: true }, definition.payload)
  return {
    name,
    ...schemasOf(options),
    execute: (id, value, given) =>
      toUpdateRequest(definition, id, value, given).pipe(
        Effect.flatMap((request) => Engine.use((engine) => engine.request(request))),
        Effect.flatMap((outcome) => fromOutcome(definition, id, outcome))
      ),
    next: (handler) => next(definition, handler as RequestHandler),
    serve: (handler) => serve(definition, handler as RequestHandler)
  }
}
