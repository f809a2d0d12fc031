import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"

const warned = new WeakMap<object, Set<string>>()

/** Logs a warning about a definition the first time that it applies, to the loggers of the running fiber. */
export const warnOnce = (definition: object, message: string): void => {
  const messages = warned.get(definition) ?? new Set()
  if (messages.has(message)) return
  warned.set(definition, messages.add(message))
  Effect.runForkWith(Fiber.getCurrent()?.context ?? Context.empty())(Effect.logWarning(message))
}
