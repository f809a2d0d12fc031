// Takes a safeguard out of the source, to show that the simulation notices.
import { registerHooks } from "node:module"

/**
 * For each safeguard: the `parts` of a world that it protects, a `seed` to search from, the `rule` that breaks without it, and its
 * `edits`. Each of those has a file, an expression in it, and what takes the place of that.
 */
export const safeguards = {
  // The failed step is guessed from the words of the run's error.
  "failed-step": {
    parts: ["orders"],
    seed: 4,
    rule: "a business step took effect under two keys",
    edits: [
      [
        "fatalFailure.ts",
        "failureOf(events, outcome.step)",
        "failuresIn(events).findLast(([, event]) => outcome.message?.includes(event.attempt?.cause.message))"
      ]
    ]
  },
  // A failure that the body has got over runs again.
  "handled-failure": {
    parts: ["orders"],
    seed: 4,
    rule: "a business step took effect under two keys",
    edits: [["decider/calls.ts", "firstFailedAt < this.#latestStanding", "false"]]
  },
  // The store does not check that a run still has its id.
  "replaced-run": {
    parts: ["orders"],
    seed: 21,
    rule: "a business step took effect under two keys",
    edits: [["apply.ts", "run.row.id === id", "true"]]
  },
  // A child that has been purged is taken for one that has never started.
  "purged-child": {
    parts: ["orders"],
    seed: 33,
    rule: "a child was started twice",
    edits: [["decider/calls.ts", "call.key = event.key", "void 0"]]
  },
  // Only history knows the keys of signals, so `continueAsNew` forgets them.
  "stored-keys": {
    parts: ["endless"],
    seed: 0,
    rule: "a signal or a request took effect twice",
    edits: [["applyToInbox.ts", "tables.hasEntry(run, entry)", "false"]]
  },
  // A request that an ending has refused is still there for a resume.
  "refused-request": {
    parts: ["endless"],
    seed: 13,
    rule: "a refused signal or request was carried out",
    edits: [
      ["OwnedRun.ts", "inbox.untakenRequests", "[]"],
      ["Execution.ts", "toWithdraw(this.untaken, this.#resumed[1], this.#resumed[2])", "[]"]
    ]
  },
  // Only its run shows that an outbox row has been taken, so a stale relay repeats the row after a purge.
  "row-receipt": {
    parts: ["outbox", "purges"],
    seed: 15,
    rule: "an outbox row started its run twice",
    edits: [
      [
        "relay.ts",
        "{ ...fromStoredStart(stored, to), ifExists, receipt }",
        "{ ...fromStoredStart(stored, to), ifExists }"
      ]
    ]
  },
  // The same for a tick, whose attempt is lost.
  "tick-receipt": {
    parts: ["schedules", "purges"],
    seed: 64,
    rule: "a tick ran twice",
    edits: [["makeEngine.ts", "(id, receipt) => provideFor(id, wasTaken(id, receipt))", "undefined"]]
  },
  // A repeat of a call does not find the row of its first attempt.
  "ledger-row": {
    parts: ["ledger"],
    seed: 0,
    rule: "a ledger has two rows for one payment",
    edits: [["runOnce.ts", "[activity, idempotencyKey]", "[activity, idempotencyKey, attempt.number]"]]
  },
  // A call whose row has been removed is taken for a new one.
  "ledger-horizon": {
    parts: ["ledger"],
    seed: 0,
    rule: "a ledger has two rows for one payment",
    edits: [["runOnce.ts", "call.firstTriedAt < horizon", "false"]]
  },
  // An order goes ahead of the ticks that came before it.
  "ticks-before-pause": {
    parts: ["schedules", "outage"],
    seed: 45,
    rule: "a tick was dropped as paused",
    edits: [["cron/orders.ts", "advanced(given, time)", "{ ...given, now: time }"]]
  },
  // A pass does not look for an order that its run has yet to take.
  "unseen-order": {
    parts: ["schedules"],
    seed: 0,
    rule: "a tick passed a pause",
    edits: [["ticks.ts", "hasUnseenOrder(name, passAt)", "Effect.succeed(false)"]]
  },
  // A tick is missed once it is five seconds late.
  "late-tick": {
    parts: ["schedules", "outage"],
    seed: 48,
    rule: "a tick was dropped as missed",
    edits: [["cron/pass.ts", "now - grace - 1", "now - 5000"]]
  },
  // A run's first event stays under its key when the run continues as new.
  "current-key": {
    parts: ["rotation"],
    seed: 0,
    rule: "a run continued as new and kept the old key",
    edits: [["StoredRun.ts", "accepted && write.forget", "false"]]
  },
  // The store does not know a batch again whose answer was lost.
  "repeated-batch": {
    parts: ["feeds"],
    seed: 18,
    rule: "a feed's reader missed or repeated a value",
    edits: [["store/feeds.ts", "ofStep.serial >= serial", "false"]]
  },
  // An attempt's result does not wait for its feed values.
  "values-before-result": {
    parts: ["feeds"],
    seed: 18,
    rule: "a feed's reader shows other values than those of the step's result",
    edits: [["HostedAttempt.ts", "this.#feed === undefined", "true"]]
  },
  // A start is taken for done although its run has begun, and so adds no follow-up.
  "begun-debounce": {
    parts: ["edits"],
    seed: 6,
    rule: "a debounced change was followed by no run that began after it",
    edits: [["store/debounces.ts", "isLaterThan(row, run.row)", "isLaterThan(row, run.row) && isPending(run)"]]
  },
  // A write that is repeated replaces whatever has been stored since.
  "debounce-revision": {
    parts: ["edits"],
    seed: 10,
    rule: "a debounced change ran again, or after a newer",
    edits: [["store/debounces.ts", "revisionOf(start) > revisionOf(stored)", "true"]]
  },
  // A line lets its newest run go next.
  "first-in-line": {
    parts: ["lines"],
    seed: 2,
    rule: "a key's order was broken",
    edits: [["store/lines.ts", "tables.lines.first(line)", "tables.lines.last(line)"]]
  },
  // The store does not check that an ending still waits, so a slow worker answers it again after a purge.
  "answered-ending": {
    parts: ["hooks", "purges"],
    seed: 64,
    rule: "an ending started two runs",
    edits: [["apply.ts", "!tables.takeEnding(write.answers)", "(tables.takeEnding(write.answers), false)"]]
  }
}

/** Call it before the source is imported. It gives the function that takes out one safeguard, and puts back the others. */
export const prepareSabotage = () => {
  registerHooks({
    load(url, context, next) {
      const loaded = next(url, context)
      for (const [name, { edits }] of Object.entries(safeguards)) {
        for (const [file, text, replacement] of edits) {
          if (!url.includes("/src/") || !url.endsWith(`/${file}`)) continue
          if (!String(loaded.source).includes(text)) throw new Error(`${file} no longer has the text ${text}`)
          const either = `(globalThis.missingSafeguard === "${name}" ? ${replacement} : ${text})`
          loaded.source = String(loaded.source).replace(text, either)
        }
      }
      return loaded
    }
  })
  return (name) => (globalThis.missingSafeguard = name)
}
