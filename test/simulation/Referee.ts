// Watches the store and the activities from outside, and shares no code with the engine.
import { Cause, Effect, Exit } from "effect"

export class Referee {
  violations = []
  #writes = 0
  /** Counts of what happened, to show that a simulation did not pass by being idle. */
  seen = {}
  #tokens = new Map()
  #histories = new Map()
  /** The limit of each task that has been claimed under one. */
  #limits = new Map()
  #children = new Map()
  #endings = new Map()
  #executions = new Map()
  /** By a run's key: the start that it stems from, which it shares with its ancestors. */
  #origins = new Map()
  #effects = new Map()
  /** By an idempotency key: the call of the restarted job that has taken it over. */
  #heirs = new Map()

  watch(store) {
    return {
      ...store,
      commit: (writes) =>
        Effect.map(store.commit(writes), (accepted) =>
          accepted.map((isAccepted, index) => (this.#onWrite(writes[index], isAccepted), isAccepted))
        ),
      claim: (request) =>
        Effect.map(store.claim(request), (claimed) => {
          for (const { run, token } of claimed.runs) this.#tokens.set(run.key, token)
          for (const task of claimed.tasks) this.#tokens.set(`${task.run}/${task.id}`, task.claim.token)
          for (const task of claimed.tasks) if (task.limit !== null) this.#onLimited(task)
          return claimed
        })
    }
  }

  /** Faults are added on the way to the store. The store itself has no cause to fail, and the engine would only retry. */
  onAnswer(exit, what = "the store") {
    if (Exit.isFailure(exit)) this.#check(false, `${what} failed`, Cause.pretty(exit.cause))
  }

  /** An activity's body starts. Its idempotency key is its run's key and the position of the event that first called it. */
  onExecution({ idempotencyKey, number }) {
    const [, run, call] = /(.*)-(\d+)/.exec(this.#heirs.get(idempotencyKey) ?? idempotencyKey)
    const history = this.#histories.get(run)
    // An attempt may outlive a run that has been terminated and purged.
    if (history?.[call] === undefined) return { writtenOff: true }
    // A resume may make the call again as another step, and an equal call takes over the key of an unfinished call.
    // Either has new retries.
    const position = Math.max(
      call,
      history.findLastIndex((event) => (event.callKey ?? `${run}-${event.call}`) === idempotencyKey)
    )
    const { atMostOnce, policy, step } = history[position]
    const own = history.slice(position).filter((event) => event.step === step)
    const reopened = own.findLastIndex((event) => event._tag === "ActivityReopened")
    const events = own.slice(reopened + 1)
    const life = `${run}-${call} ${position} ${reopened}`
    const count = (this.#executions.get(life) ?? 0) + 1
    this.#executions.set(life, count)
    const isRecorded =
      own.some((event) => event._tag === "ActivitySucceeded") ||
      events.some((event) => /^Activity(Failed|Cancelled)/.test(event._tag))
    this.#check(!isRecorded, "a recorded step ran again", run)
    const handovers = events.filter((event) => event._tag === "AttemptHandedOver").length
    const forgiven = own.slice(0, reopened + 1).filter(({ attempt }) => attempt?.cause).length
    this.#check(
      Math.max(number - forgiven, count - handovers) <= policy.maxAttempts + 1,
      "more attempts than the policy allows",
      run
    )
    this.#check(
      !atMostOnce || (count === 1 && reopened === -1) || own.every(({ attempt }) => attempt?.startedAt === undefined),
      "an atMostOnce activity ran twice",
      run
    )
    return this.#origins.get(run)
  }

  /** A business step takes effect. It may do so again only after a start that was written off: restarted or purged. */
  onEffect(origin, step, key) {
    const earlier = this.#effects.get(step) ?? []
    const isTwice = (other) => other.key !== key && !origin.writtenOff && !other.origin.writtenOff
    this.#check(!earlier.some(isTwice), "a business step took effect under two keys", step)
    this.#effects.set(step, [...earlier, { origin, key }])
  }

  /** `isRight` says whether its waiter got a result that its workflow can give. */
  onResult(id, hasEnded, isRight) {
    this.#check(hasEnded, "an accepted run did not end", id)
    this.#check(!hasEnded || isRight, "a run ended wrongly", id)
  }

  /** What callers have seen. Each fact is named by the fault that it rules out. */
  onFacts(facts, where) {
    for (const [what, holds] of Object.entries(facts)) this.#check(holds, what, where)
  }

  #check(holds, what, where) {
    if (!holds) this.violations.push(`${what}: ${where}`)
  }

  count(what) {
    this.seen[what] = (this.seen[what] ?? 0) + 1
  }

  #onWrite(write, isAccepted) {
    this.#check(++this.#writes !== 20_000, "the workers write without end", write.key)
    if (!isAccepted) return this.count(`refused ${write._tag}`)
    const key = write.key ?? write.run?.key
    if (write._tag === "CreateRun" && !this.#histories.has(key)) {
      this.#histories.set(key, [{}])
      this.#tokens.set(key, write.claim?.token)
      this.#origins.set(key, this.#origins.get(write.run.parent?.key) ?? { key })
      if (write.replaces) this.#onRestart(write.replaces.key)
      const repeats = write.replaces && JSON.parse(write.event).job?.repeats
      if (repeats) this.#heirs.set(repeats.callKey, `${key}-1`)
    }
    // A job in a line that is ended from outside gets a task for its brief attempt, under the token of its run.
    if (write._tag === "EndRun" && !this.#tokens.has(`${key}/1`)) this.#tokens.set(`${key}/1`, this.#tokens.get(key))
    // A workflow gets one for its descendants.
    if (write._tag === "EndRun" || write.mayHaveChildren) this.#tokens.set(`${key}/0`, "descendants")
    if (write._tag === "PurgeRun") this.#onPurge(key)
    if (write.run?.parent) {
      const step = `${write.run.parent.key}/${write.run.parent.task}`
      this.#check((this.#children.get(step) ?? key) === key, "a child was started twice", step)
      this.#children.set(step, key)
    }
    if (write._tag === "ReopenRun" && this.#histories.get(key).length === write.position) {
      for (const run of [write, ...write.descendants]) {
        this.#histories.get(run.key).push({})
        this.#endings.delete(run.key)
      }
      if (this.#origins.get(key).key === key) this.#origins.get(key).writtenOff = false
      this.count("Resumed")
    }
    if ("token" in write) {
      const name = "id" in write ? `${key}/${write.id}` : key
      this.#check((this.#tokens.get(name) ?? null) === write.token, "a stale write was accepted", name)
      if (write.release || write._tag === "EndTask") this.#tokens.set(name, "nobody")
    }
    if (write.ending) {
      this.#check((this.#endings.get(key) ?? write.ending.outcome) === write.ending.outcome, "a run ended twice", key)
      this.#endings.set(key, write.ending.outcome)
      if (write.ending.status === "terminated") this.count("Terminated")
    }
    if (write._tag === "AdvanceRun") this.#onEvents(key, write)
  }

  #onLimited({ id, limit, run }) {
    this.#limits.set(`${run}/${id}`, limit.name)
    const holders = [...this.#limits].filter(
      ([task, name]) => name === limit.name && this.#tokens.get(task) !== "nobody"
    )
    this.#check(holders.length <= limit.concurrency, "a limit was passed", holders.join())
  }

  #onRestart(key) {
    this.count("Restarted")
    this.#origins.get(key).writtenOff = JSON.parse(this.#endings.get(key) ?? "{}")._tag !== "Succeeded"
  }

  #onPurge(key) {
    this.count("Purged")
    if (this.#origins.get(key).key === key) this.#origins.get(key).writtenOff = true
    for (const records of [this.#histories, this.#endings, this.#children, this.#executions])
      for (const name of records.keys()) if (name.startsWith(key)) records.delete(name)
  }

  #onEvents(key, { addTasks, events, position, removeTasks }) {
    const history = this.#histories.get(key)
    const parsed = events.map((event) => JSON.parse(event))
    if (position < history.length)
      return this.#check(
        JSON.stringify(history.slice(position)) === JSON.stringify(parsed),
        "history was written twice",
        key
      )
    history.push(...parsed)
    for (const event of parsed) this.count(event.attempt?.cause?._tag ?? event._tag)
    for (const id of removeTasks) this.#tokens.set(`${key}/${id}`, "nobody")
    for (const task of addTasks) this.#tokens.set(`${key}/${task.id}`, task.claim?.token)
  }
}
