// Prints a run's events as they happen.
import { Effect, Predicate, Stream } from "effect"
import { type Activity, Diagnosis, Runs } from "effect-pulse"

let startedAt: number | undefined

export const say = (who: string, what: string, at = Date.now()) =>
  console.log(`${((at - (startedAt ??= at)) / 1000).toFixed(1).padStart(5)}s  ${who.padEnd(14)} ${what}`)

export const kibibytes = (bytes: number) => `${Math.round(bytes / 1024)} KiB`

const describe = ({ cause, number, verdict }: Activity.FailedAttempt, checkpoint: unknown) => {
  const error = cause._tag === "Failed" ? `${cause.code} (${cause.category})` : cause._tag
  const reached = Predicate.hasProperty(checkpoint, "bytes") ? ` at ${kibibytes(Number(checkpoint.bytes))}` : ""
  const next = verdict.retry ? `retry in ${verdict.wait} ms` : "no retry"
  return `attempt ${number} failed with ${error}${reached}. Rule ${verdict.rule}: ${next}`
}

export const printTimeline = (id: string) => {
  const activities = new Map<number, string>()
  const print = (event: Runs.Event) => {
    switch (event._tag) {
      case "RunStarted":
        return say(event.workflow, `started as "${id}"`, event.at)
      case "ActivityScheduled":
        return void activities.set(event.step, event.activity)
      case "AttemptFailed":
      case "ActivityFailed":
        return say(activities.get(event.step)!, describe(event.attempt, event.checkpoint), event.at)
      case "ActivitySucceeded":
        return say(
          activities.get(event.step)!,
          `attempt ${event.attempt.number} succeeded on ${event.attempt.worker}`,
          event.at
        )
      case "RunEnded":
        return say("The run", event.outcome._tag.toLowerCase(), event.at)
    }
  }
  return Stream.runForEach(Runs.follow(id), (event) => Effect.sync(() => print(event)))
}

export const printDiagnosis = (id: string) =>
  Effect.map(Diagnosis.ofRun(id), (findings) => {
    console.log("\nDiagnosis of this run:")
    for (const { cause, evidence, fix } of findings) console.log(`\n${cause}\n  ${evidence}\n  Fix: ${fix}`)
  })
