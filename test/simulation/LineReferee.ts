// Keeps its own list of each key's runs, from the writes that the store has accepted. It shares no code with the engine.

/** A run's id is `line KEY hold|continue NAME`. The name of one of many starts is its index. */
const parse = (id) => /^line (?<line>\w+) (?<onFailure>\w+) (?<name>[^~]+)$/.exec(id)?.groups

export class LineReferee {
  #referee
  /** The runs by their keys, and those that are in each line, first to last. */
  #runs = new Map()
  #lines = new Map()
  /** The endings and resumes that have been seen, since a repeated write is accepted too. */
  #seen = new Set()
  /** For each line, how many of its many starts have been stored. */
  #stored = new Map()

  constructor(referee) {
    this.#referee = referee
    referee.observe((write) => this.#onWrite(write))
  }

  /** The ids of the runs that have not left their lines. */
  get inLines() {
    return [...this.#lines.values()].flat().map(({ id }) => id)
  }

  /** A run's attempt begins, or its owner writes. A worker that was presumed dead may still have a run that has left. */
  onWork(key) {
    const run = this.#runs.get(key)
    if (run) this.#referee.onFacts({ "a key's order was broken": this.#lineOf(run).indexOf(run) <= 0 }, run.id)
  }

  #lineOf({ line }) {
    return this.#lines.get(line) ?? this.#lines.set(line, []).get(line)
  }

  #isNew(...facts) {
    return !this.#seen.has(facts.join()) && this.#seen.add(facts.join())
  }

  #leave(run) {
    this.#lines.set(
      run.line,
      this.#lineOf(run).filter((other) => other !== run)
    )
  }

  #onStart({ replaces, run: { id, key } }) {
    const run = { id, ...parse(id) }
    const [line, stored] = [this.#lineOf(run), this.#stored.get(run.line) ?? 0]
    this.#runs.set(key, run)
    if (line.length > 0 && line[0] === this.#runs.get(replaces?.key)) line[0] = run
    else line.push(run)
    if (line.length > 1) this.#referee.count("Waited in line")
    if (!/^\d+$/.test(run.name)) return
    this.#referee.onFacts({ "startMany stored a key's runs out of order": Number(run.name) <= stored }, id)
    this.#stored.set(run.line, Math.max(stored, Number(run.name) + 1))
  }

  #onWrite(write) {
    const { _tag, at, ending, key, position } = write
    if (_tag === "CreateRun" && parse(write.run.id) && !this.#runs.has(write.run.key)) this.#onStart(write)
    const run = this.#runs.get(key)
    if (run === undefined) return
    const isInLine = this.#lineOf(run).includes(run)
    if (_tag === "AdvanceRun") this.onWork(key)
    if (_tag === "PurgeRun") this.#referee.onFacts({ "a run that held its line was purged": !isInLine }, run.id)
    if (_tag === "DismissRun") this.#leave(run)
    if (_tag === "ReopenRun" && this.#isNew(key, position) && !isInLine) this.#lineOf(run).push(run)
    if (!ending || !this.#isNew(key, at, ending.outcome)) return
    if (ending.status === "failed" && run.onFailure === "hold") this.#referee.count("Held a line")
    else this.#leave(run)
  }
}
