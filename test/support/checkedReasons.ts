// Stands for src/runtime/contract/reasons.ts, so that every test checks the reasons that the public methods declare.
import { Cause, Effect, Stream } from "effect"
import { WorkflowError } from "../../src/runtime/model/WorkflowError.ts"

export * from "../../src/runtime/contract/reasons.ts"

const undeclaredIn = (declared: ReadonlyArray<string>, cause: Cause.Cause<unknown>) =>
  cause.reasons
    .filter(Cause.isFailReason)
    .map(({ error }) => error)
    .find((error): error is WorkflowError => error instanceof WorkflowError && !declared.includes(error.reason._tag))

const checked = (declared: ReadonlyArray<string>) => (cause: Cause.Cause<unknown>) => {
  const error = undeclaredIn(declared, cause)
  if (error === undefined) return Effect.failCause(cause)
  const message = `A method that declares ${declared.join(", ")} failed with ${error.reason._tag}. Add that reason to its list.`
  return Effect.die(new Error(message, { cause: error }))
}

export const withDeclaredReasons = (declared: ReadonlyArray<string>, effect: Effect.Effect<unknown, unknown>) =>
  Effect.catchCause(effect, checked(declared))

export const streamWithDeclaredReasons = (declared: ReadonlyArray<string>, stream: Stream.Stream<unknown, unknown>) =>
  Stream.catchCause(stream, (cause) => Stream.fromEffect(checked(declared)(cause)))
