// Works out from the accepted writes alone what each run's feed holds, and judges what its readers have been given.

const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b)

/** What a reader shows once it has obeyed each new attempt: the values of each step. */
const shownBy = (events) => {
  const steps = new Map()
  for (const { attempt, step, value } of events) {
    if (steps.get(step)?.attempt !== attempt) steps.set(step, { attempt, values: [] })
    if (value !== undefined) steps.get(step).values.push(value)
  }
  return steps
}

export class FeedReferee {
  #referee
  #open
  /** By their keys. */
  #runs = new Map()

  /** `open` decrypts a stored text. Only the runs whose ids `match` are judged. */
  constructor(referee, open, matches) {
    this.#referee = referee
    this.#open = open
    referee.observe((write) => {
      if (write._tag === "CreateRun" && matches(write.run.id) && !this.#runs.has(write.run.key))
        this.#runs.set(write.run.key, {
          id: write.run.id,
          values: [],
          results: new Set(),
          latest: new Map(),
          resumedAt: 0
        })
      if (this.#runs.has(write.key)) this.#onWrite(this.#runs.get(write.key), write)
    })
  }

  /** Judges all that one reader has been given of a run that has ended. `written` has the values and the step of each execution. */
  onRead(id, events, written) {
    const [run, other] = [...this.#runs.values()].filter((each) => each.id === id)
    // A start that is repeated after a purge makes a second run.
    if (other !== undefined) return
    const [read, shown] = [events.flatMap(({ value }) => value ?? []), shownBy(events)]
    const isShown = (execution) => isSame(shown.get(written[execution].step)?.values ?? [], written[execution].values)
    this.#referee.onFacts(
      {
        "a feed's reader missed or repeated a value": isSame(read, run.values),
        "a feed's reader shows other values than those of the step's result": [...run.results].every(isShown)
      },
      id
    )
    this.#referee.count("FeedRead")
    if (events.some(({ _tag }) => _tag === "Retried")) this.#referee.count("FeedRetried")
  }

  #onWrite(run, write) {
    if (write._tag === "ReopenRun") run.resumedAt = Math.max(run.resumedAt, write.position)
    if (write._tag === "AdvanceRun")
      for (const { _tag, value } of write.events.map(JSON.parse))
        if (_tag === "ActivitySucceeded") run.results.add(value)
    if (write._tag !== "AppendToFeed") return
    const { id: task, key, serial, step, text } = write
    const isLatest = task >= Math.max(run.resumedAt, run.latest.get(step) ?? 0)
    this.#referee.onFacts({ "a stale attempt added to a feed": isLatest }, run.id)
    run.latest.set(step, task)
    // No two values are alike, so a value that is known comes from a repeat of its write.
    const { value: values } = JSON.parse(this.#open(text, key, `feed ${step} ${task} ${serial}`))
    for (const [, value] of values) if (!run.values.includes(value)) run.values.push(value)
  }
}
