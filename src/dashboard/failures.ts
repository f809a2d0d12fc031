// The failing activities, as the front page and Retries show them.
import * as Effect from "effect/Effect"
import { field } from "../internal/errors.ts"
import { counted, oneLine } from "../internal/text.ts"
import { failureWindow } from "../runtime/contract/failures.ts"
import type { Engine } from "../runtime/contract/service.ts"
import type { FailingActivity } from "../runtime/contract/views.ts"
import { factsOf } from "../runtime/model/ActivityError.ts"
import * as Runs from "../runtime/Runs.ts"
import { type Content, markup } from "./html.ts"
import { address, button, idFor, type Query, runLink, runsLink } from "./links.ts"
import { folded, type Row, short, table, timeAgo } from "./parts.ts"

/** So many are shown at once. Each costs a look into one of its runs, for an example of the error. */
const shown = 10

/** A failing activity, with what its error says in its newest run. */
export interface Failing extends FailingActivity {
  readonly example?: string | undefined
}

const exampleOf = Effect.fnUntraced(
  function* ({ activity, code }: FailingActivity) {
    const [newest] = yield* Runs.list({ activity, code, limit: 1 })
    const run = newest && (yield* Runs.describe(newest.id))
    const cause = run?.activities
      .flatMap((open) => (open.activity === activity ? open.attempts.slice(-1) : []))
      .find((attempt) => factsOf(attempt.cause).code === code)?.cause
    if (run?.outcome?._tag !== "Failed") return cause?._tag === "Failed" ? cause.message : undefined
    // An `ActivityError` has the words of the attempt in its reason, without those about its retries.
    const own = field(field(run.outcome.error, "reason"), "message")
    return typeof own === "string" ? own : run.outcome.message
  },
  Effect.orElseSucceed(() => undefined)
)

/** Adds examples to the first of some failing activities. */
export const withExamples = (all: ReadonlyArray<FailingActivity>): Effect.Effect<Array<Failing>, never, Engine> =>
  Effect.forEach(all, (each, index) =>
    index < shown ? Effect.map(exampleOf(each), (example) => ({ ...each, example })) : Effect.succeed(each)
  )

/** Each failing activity with its error, since when it fails, and links to its runs. */
export const failuresTable = (all: ReadonlyArray<Failing>, now: number, actions: boolean): Content => {
  const row = ({ activity, code, example, failed, retrying, since, watches = [] }: Failing): Row => {
    const filter = { activity, code }
    const lately = { ...filter, failedWithin: `${failureWindow / 86_400_000} day` }
    const count = (size: number, runs: Query): Content => size > 0 && short(runsLink(runs, counted(size, "run")))
    return {
      id: idFor("failing", activity, code),
      cells: [
        [
          runsLink(filter, activity),
          watches.map(
            ({ folder, id, name }) => markup`<div>${runLink(id, name)} <span class="muted">${folder}</span></div>`
          )
        ],
        markup`<b>${code}</b> <span class="muted">${example && oneLine(example, 160)}</span>`,
        timeAgo(since, now),
        count(retrying, { ...filter, status: "running" }),
        count(failed, { ...lately, status: "failed" }),
        [
          retrying > 0 && button(address("retry-all", filter), "Retry now"),
          failed > 0 && button(address("resume-all", lately), "Resume")
        ]
      ]
    }
  }
  const head = ["Activity", "Error", "Since", "Retrying", "Failed", ...(actions ? ["Repair"] : [])]
  return folded(all, shown, (some) => table(head, some.map(row)))
}
