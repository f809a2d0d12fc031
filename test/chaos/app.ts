// Three steps, each of which writes what it was given into a ledger before it answers. The second has a limit and
// follows two signals and a request, and the third is a child's.
import { appendFileSync } from "node:fs"
import { Clock, Effect, Random, Schema } from "effect"
import { Activity, RetryPolicy, Runs, Signal, Update, Workflow } from "effect-pulse"
import { feeding } from "./feeds.ts"
import { index } from "./edits.ts"
import { entry } from "./lines.ts"

/** How many second steps of one tenant may run at once. */
export const concurrency = 3
export const tenantOf = (n) => `tenant-${n % 10}`

/** Every hundredth run passes nearly the largest value through each step. */
export const bulkOf = (n) => (n % 100 === 0 ? String(n).padEnd(1_900_000, "bulk") : "")

const Value = Schema.Struct({ value: Schema.Int, bulk: Schema.String })
const Step = Schema.Struct({ n: Schema.Int, step: Schema.Int, input: Value })
const Mix = Activity.make("Mix", {
  payload: Step,
  success: Value,
  retry: RetryPolicy.make({ maxAttempts: 20, delay: 20, maxDelay: 100, maxJitter: 20 }, { attemptLimit: 20 })
})

const Last = Workflow.make("Last", { payload: Step, success: Value })
export const Note = Signal.make("Note", Schema.String)
export const Confirm = Update.make("Confirm", { success: Schema.Int })
export const Chain = Workflow.make("Chain", {
  payload: Schema.Int,
  success: Schema.Struct({ ...Value.fields, notes: Schema.Array(Schema.String), confirmed: Schema.Int })
})

/** A job that no worker has, and the job that hooks start. */
export const Unwanted = Activity.make("Unwanted")
export const Noted = Activity.make("Noted", { payload: Runs.Ended })

/** Its body kills each worker that runs it. */
export const Poison = Workflow.make("Poison")

/** A step's result is random, so a step that ran again after it was recorded shows in what the next one is given. */
export const handlers = (ledger) => {
  const write = (path, entry) => appendFileSync(path, `${JSON.stringify(entry)}\n`)
  return [
    Chain.implement(
      Effect.fnUntraced(function* (n) {
        const first = yield* Mix.execute({ n, step: 0, input: { value: n, bulk: bulkOf(n) } })
        const notes = [yield* Note.receive, yield* Note.receive]
        const confirmed = yield* Confirm.next(() => Effect.map(Clock.currentTimeMillis, (time) => time % 1e9))
        const limit = { concurrency, key: tenantOf(n) }
        const second = yield* Effect.delay(Mix.execute({ n, step: 1, input: first }, { limit }), 20)
        const third = yield* Last.execute({ n, step: 2, input: second })
        return { ...third, confirmed, notes: [...notes, ...(yield* Note.receiveAll)] }
      })
    ),
    Last.implement((step) => Effect.delay(Mix.execute(step), 40)),
    index(ledger),
    entry(ledger),
    Noted.implement(() => Effect.void),
    Runs.onEnd("done", { status: "succeeded", workflow: Last.name, start: Noted }),
    Runs.onEnd("cancelled", { status: "cancelled", start: Noted }),
    Poison.implement(() =>
      Effect.sync(() => {
        write(`${ledger}.poison`, process.pid)
        process.kill(process.pid, "SIGKILL")
      })
    ),
    Mix.implement(
      Effect.fnUntraced(function* ({ input, n, step }, { idempotencyKey: key }) {
        const output = yield* Random.nextIntBetween(0, 1e9)
        const [from, takes] = [Date.now(), output % 200]
        // A timer may fire a millisecond early.
        write(ledger, { n, step, input: input.value, output, key, from, until: from + takes - 2 })
        yield* feeding(n, output, Effect.sleep(takes))
        return { value: output, bulk: input.bulk }
      })
    )
  ]
}
