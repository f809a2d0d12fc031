// Takes one safeguard out of the source as it is loaded, to show that the simulation notices.
import { registerHooks } from "node:module"

/** For each safeguard: the files that hold it, its text, and what takes its place. */
export const safeguards = {
  // The failed step is guessed from the words of the run's error.
  "failed-step": [
    [
      "fatalFailure.ts",
      "failureOf(entries, outcome.step)",
      "failuresIn(entries).findLast(([, event]) => outcome.message?.includes(event.attempt?.cause.message))"
    ]
  ],
  // A failure that the body has got over runs again.
  "handled-failure": [["decider/calls.ts", "firstFailedAt < this.#latestStanding", "false"]],
  // The store does not check that a run still has its id.
  "replaced-run": [["apply.ts", "run.row.id === id", "true"]],
  // A child that has been purged is taken for one that has never started.
  "purged-child": [["decider/calls.ts", "call.key = event.key", "void 0"]]
}

/** Call it before the source is imported. */
export const takeOut = (name) =>
  registerHooks({
    load(url, context, next) {
      const loaded = next(url, context)
      for (const [file, text, replacement] of safeguards[name]) {
        if (!url.endsWith(`/${file}`)) continue
        if (!String(loaded.source).includes(text)) throw new Error(`${file} no longer has the text ${text}`)
        loaded.source = String(loaded.source).replace(text, replacement)
      }
      return loaded
    }
  })
