// Accounts for the ticks of one schedule, from the runs and the orders that the store has taken.

/** A tick that is later than this may be skipped as missed. */
const grace = 60_000

export class TickReferee {
  #referee
  #time
  #name
  #every
  /** The `missed` and `overlap` that it has in any release. */
  #policies
  #madeAt = Infinity
  /** Its pauses and unpauses. Each takes effect no sooner than `at`, and no later than `storedAt`. */
  #orders = []
  /** By id: the time of each run's tick or trigger, and when the run ended. */
  #runs = new Map()

  constructor({ referee, time }, name, every, policies) {
    ;[this.#referee, this.#time, this.#name, this.#every, this.#policies] = [referee, time, name, every, policies]
    referee.follow((id) => id === `schedule:${name}`, {
      onStart: () => (this.#madeAt = Math.min(this.#madeAt, time.now)),
      onSignal: (_, { value: { _tag, at } }) =>
        /^(Pause|Unpause)$/.test(_tag) && this.#orders.push({ pauses: _tag === "Pause", at, storedAt: time.now })
    })
    referee.follow((id) => id.startsWith(`${name}@`), {
      onStart: (id) => this.#onRun(id),
      onEnding: (id) => (this.#runs.get(id).endedAt = time.now)
    })
  }

  hasRun(id) {
    return this.#runs.has(id)
  }

  /** Checks a `Description` that was asked for at `askedAt`. Once it `isFinal`, no start is still under way. */
  onDescription({ pending, skipped }, askedAt, isFinal) {
    const reasons = new Map(
      skipped.latest.flatMap(({ from, reason, to }) => this.#ticks(from - 1, to).map((tick) => [tick, reason]))
    )
    const open = this.#ticks(this.#madeAt, askedAt).filter(
      (tick) => !this.hasRun(this.#idOf(tick)) && !reasons.has(tick)
    )
    this.#referee.onFacts(
      {
        "a tick has no run, and is neither pending nor skipped": open.length <= pending.ticks,
        "skipped ticks were miscounted": skipped.count === reasons.size
      },
      `${this.#name} ${open}`
    )
    for (const [tick, reason] of reasons) {
      if (isFinal) this.#referee.count(`Skipped ${reason}`)
      const hasCause = {
        missed: this.#policies.some(({ missed }) => missed !== "all") && this.#time.now - tick > grace,
        overlap:
          this.#policies.some(({ overlap }) => overlap === "skip") &&
          this.#runs.values().some((run) => run.tick < tick && run.endedAt >= tick),
        paused: !isFinal || this.#pausedAt(tick).includes(true)
      }[reason]
      const facts = {
        [`a tick was dropped as ${reason}`]: hasCause,
        "a tick that has run is shown as skipped": !isFinal || !this.hasRun(this.#idOf(tick))
      }
      this.#referee.onFacts(facts, this.#idOf(tick))
    }
  }

  #onRun(id) {
    const [tick, isTrigger] = [Date.parse(id.slice(this.#name.length + 1)), id.includes(".")]
    const mayOverlap = isTrigger || this.#policies.some(({ overlap }) => overlap === "allow")
    this.#referee.count(isTrigger ? "Triggered" : "Ticked")
    this.#referee.onFacts(
      {
        "a tick ran twice": !this.hasRun(id),
        "a run started at no tick, or early": tick <= this.#time.now && (isTrigger || tick % this.#every === 0),
        "a tick passed a pause": isTrigger || this.#pausedAt(tick).includes(false),
        "the runs of two ticks overlap":
          mayOverlap || this.#runs.values().every((run) => run.isTrigger || run.endedAt < Infinity)
      },
      id
    )
    this.#runs.set(id, { tick, isTrigger, endedAt: Infinity })
  }

  /** Whether it was paused at a tick. That has several answers if an order was on its way then. */
  #pausedAt(tick) {
    let answers = [false]
    for (const { at, pauses, storedAt } of this.#orders) {
      if (at >= tick) break
      answers = storedAt < tick ? [pauses] : [...answers, pauses]
    }
    return answers
  }

  /** The ticks after one time, and up to another. */
  #ticks(after, upTo) {
    const [first, last] = [Math.floor(after / this.#every) + 1, Math.floor(upTo / this.#every)]
    return Array.from({ length: Math.max(0, last - first + 1) }, (_, n) => (first + n) * this.#every)
  }

  #idOf(tick) {
    return `${this.#name}@${new Date(tick).toISOString().replace(".000", "")}`
  }
}
