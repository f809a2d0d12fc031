import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { AnyAuthMethod, AuthHandlerMiddleware, ParsedKey } from "ssh2"
import { messageOf, oneLine } from "../../../internal/text.ts"
import { reveal } from "../../secret.ts"
import type { FileError } from "../../transfer/Volume.ts"
import { beforeLogin } from "./errors.ts"
import { addressOf, type Options } from "./options.ts"

/** One login. */
export interface Login {
  readonly options: Options
  readonly key: ParsedKey | undefined
  readonly fork: (effect: Effect.Effect<void>) => void
  readonly onFailure: (error: FileError) => void
}

/** The error for a login that cannot succeed. */
export const loginFailed = (options: Options, why: string): FileError =>
  beforeLogin(
    "AUTHENTICATION",
    "LOGIN_FAILED",
    `Could not log in to ${addressOf(options)} as "${options.username}". ${why}`
  )

/** Tries each credential once, and only by a method that the server offers, because servers lock accounts. */
export const authHandler = ({ fork, key, onFailure, options }: Login): AuthHandlerMiddleware => {
  const { agent, keyboardInteractive, password, username } = options
  const tried = new Set<string>()
  let passwordSent = false

  const interactive: AnyAuthMethod = {
    type: "keyboard-interactive",
    username,
    prompt(_name, _instructions, _language, prompts, answer) {
      if (keyboardInteractive !== undefined) {
        const asked = prompts.map(({ echo = false, prompt }) => ({ text: prompt, echo }))
        const answers = Effect.suspend(() => keyboardInteractive(asked))
        const failed = (cause: Cause.Cause<unknown>): void =>
          onFailure(loginFailed(options, `keyboardInteractive failed: ${messageOf(Cause.squash(cause))}`))
        return fork(Effect.matchCause(answers, { onSuccess: (all) => answer(all.map(reveal)), onFailure: failed }))
      }
      if (passwordSent || prompts.length > 1) {
        const question = JSON.stringify(oneLine(prompts.at(-1)!.prompt, 100))
        return onFailure(loginFailed(options, `It asks ${question}. Check the password, or set keyboardInteractive.`))
      }
      passwordSent = true
      answer([reveal(password!)])
    }
  }

  const next = (offered: ReadonlyArray<string>): AnyAuthMethod | undefined => {
    const may = (type: string, method = type): boolean => offered.includes(method) && !tried.has(type)
    if (key !== undefined && may("publickey")) return { type: "publickey", username, key }
    if (agent !== undefined && may("agent", "publickey")) return { type: "agent", username, agent }
    const hasPassword = password !== undefined && !passwordSent
    if (hasPassword && may("password")) {
      passwordSent = true
      return { type: "password", username, password: reveal(password) }
    }
    return (hasPassword || keyboardInteractive) && may("keyboard-interactive") ? interactive : undefined
  }

  return (offered, _partial, proceed) => {
    if (offered === null) return proceed({ type: "none", username })
    const method = next(offered)
    if (method === undefined) {
      const attempts = tried.size === 0 ? "No credential fits" : `Tried: ${[...tried].join(", ")}`
      return onFailure(loginFailed(options, `${attempts}. The server offers: ${oneLine(offered.join(", "), 200)}.`))
    }
    tried.add(method.type)
    proceed(method)
  }
}
