// Judges the debounced starts of one id by what callers and handlers have seen. It shares no code with the engine.

export class DebounceReferee {
  #referee
  #id
  /** Orders all that happens, also within one millisecond. */
  #tick = 0
  /** By their numbers: when each change was made, and when the store first took it. */
  #changes = []
  /** By their keys: when each run first executed its handler, and with which change. */
  #runs = new Map()
  #ended = new Set()

  constructor(referee, id) {
    this.#referee = referee
    this.#id = id
  }

  /** A caller is about to start. It gives the number of that change. */
  onChange() {
    return this.#changes.push({ madeAt: ++this.#tick, storedAt: Infinity }) - 1
  }

  onStored(change) {
    this.#changes[change].storedAt = Math.min(this.#changes[change].storedAt, ++this.#tick)
  }

  onEnding(key) {
    this.#ended.add(key)
  }

  /** A paused worker may execute a handler after its run has ended, and nothing can prevent that. */
  onExecution(key, change) {
    const others = [...this.#runs].filter(([other]) => other !== key)
    if (!this.#runs.has(key)) {
      this.#runs.set(key, { begunAt: ++this.#tick, change })
      this.#referee.count("DebouncedRun")
    }
    const { begunAt } = this.#runs.get(key)
    const mayFollow = (earlier) => earlier !== change && this.#changes[change].storedAt > this.#changes[earlier].madeAt
    this.#facts({
      "a debounced run saw two payloads": this.#runs.get(key).change === change,
      "a debounced change ran again, or after a newer": others.every(
        ([, run]) => run.begunAt > begunAt || mayFollow(run.change)
      ),
      "two debounced runs overlapped": this.#ended.has(key) || others.every(([other]) => this.#ended.has(other))
    })
  }

  /** The handle of a change has given the result of the run with this key. */
  onResult(change, key) {
    const [{ madeAt }, run] = [this.#changes[change], this.#runs.get(key)]
    if (run.change !== change) this.#referee.count("Debounced")
    this.#facts({
      "a debounced change was followed by no run that began after it": run.begunAt > madeAt,
      "an older debounced change won over a newer": this.#changes[run.change].storedAt > madeAt
    })
  }

  /** The handle of a change has given no result, although nobody has stopped or purged its run. */
  onNoResult() {
    this.#facts({ "a debounced change was followed by no run that began after it": false })
  }

  #facts(facts) {
    this.#referee.onFacts(facts, this.#id)
  }
}
