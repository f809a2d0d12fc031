import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import { formatMillis } from "../internal/duration.ts"
import { counted } from "../internal/text.ts"
import { waitAfter } from "../policy/backoff.ts"
import { categories, fromStatus } from "../policy/Classification.ts"
import { defaultAttemptLimit } from "../policy/fields.ts"
import * as RetryPolicy from "../policy/RetryPolicy.ts"
import { ineffective, tooFast } from "../runtime/findings/settings.ts"
import { findingLines, table } from "./format.ts"
import { printResult } from "./root.ts"

const commonStatuses = [400, 401, 403, 404, 408, 409, 422, 429, 500, 501, 502, 503, 504]

/** The most waits that are printed. A policy may allow thousands, and the later waits are all alike. */
const maxWaits = 20

const noJitter: Random.Random = { nextDoubleUnsafe: () => 0, nextIntUnsafe: () => 0 }

const check = Command.make(
  "check",
  {
    file: Argument.String("file").pipe(Argument.withDescription("A policy file")),
    attemptLimit: Flag.Int("attempt-limit").pipe(
      Flag.withDescription("The attemptLimit that your code loads it with"),
      Flag.withDefault(defaultAttemptLimit)
    )
  },
  Effect.fnUntraced(function* ({ attemptLimit, file }) {
    const policy = yield* RetryPolicy.fromFile(file, { attemptLimit })
    const numbers = Array.from({ length: Math.min(policy.maxAttempts, maxWaits) }, (_, index) => index + 1)
    const least = yield* Effect.provideService(
      Effect.forEach(numbers, (number) => waitAfter(policy, number)),
      Random.Random,
      noJitter
    )
    const waits = least.map((wait) => ({ min: wait!, max: wait! + policy.maxJitter }))
    const listed = [...policy.retryableErrorCodes, ...policy.nonRetryableErrorCodes]
    const named = listed.flatMap((code) => (/^HTTP_[45]\d\d$/.test(code) ? Number(code.slice(5)) : []))
    const failures = [
      ...categories.map((category) => ({ name: category, category, code: "" })),
      ...[...new Set([...commonStatuses, ...named])]
        .sort()
        .map((status) => ({ name: `HTTP_${status}`, ...fromStatus(status)! })),
      ...[...new Set(listed)].flatMap((code) =>
        code.startsWith("HTTP_") ? [] : { name: code, category: "UNKNOWN" as const, code }
      )
    ]
    const decisions = failures.map((failure) => ({ failure: failure.name, ...RetryPolicy.decide(policy, failure) }))
    const findings = [ineffective, tooFast].flatMap((rule) => rule("this policy", { policy, timeouts: {} }))
    yield* printResult({ policy, waits, decisions, findings }, [
      `It allows the first try and ${counted(policy.maxAttempts, "retry", "retries")}.`,
      ...waits.map(
        ({ max, min }, index) =>
          `  Retry ${index + 1} comes after ${formatMillis(min)}${max > min ? ` to ${formatMillis(max)}` : ""}`
      ),
      "",
      ...table([
        ["FAILURE", "GETS", "RULE"],
        ...decisions.map(({ failure, retry, rule }) => [failure, retry && waits.length > 0 ? "retry" : "stop", rule])
      ]),
      ...(findings.length > 0 ? ["", ...findingLines(findings)] : [])
    ])
  })
).pipe(Command.withDescription("Print a policy file's waits, and what each category and status would get"))

/** `pulse policy`. */
export const policy = Command.make("policy").pipe(
  Command.withDescription("Check retry policy files"),
  Command.withSubcommands([check])
)
