// The referee of a whole world. It reads an encrypted store's writes, and tells each part what becomes of that part's runs.
import { Effect } from "effect"
import { Referee } from "./Referee.ts"

export class WorldReferee extends Referee {
  #open
  #followers = []
  #observers = []
  /** The id of each run, by its key. */
  #ids = new Map()

  /** `open` decrypts a stored text, given its run's key and its place. */
  constructor(open) {
    super()
    this.#open = open
  }

  /** Calls a follower's `onStart`, `onSignal`, `onEnding` and `onPurge` as the store takes those for a run whose id `matches`. */
  follow(matches, follower) {
    this.#followers.push({ matches, follower })
  }

  /** Calls an observer with each write that the store accepts, repeats included. */
  observe(observer) {
    this.#observers.push(observer)
  }

  watch(store) {
    const asStored = new WeakMap()
    const commit = (writes) =>
      Effect.map(store.commit(writes.map((write) => asStored.get(write))), (accepted) =>
        accepted.map((isAccepted, index) => (isAccepted && this.#onStored(writes[index]), isAccepted))
      )
    const watched = super.watch({ ...store, commit })
    const toPlain = (write) => {
      const plain = this.#inPlain(write)
      asStored.set(plain, write)
      return plain
    }
    return { ...watched, commit: (writes) => watched.commit(writes.map(toPlain)) }
  }

  #inPlain(write) {
    if (write.replaces) return { ...write, event: this.#open(write.event, write.run.key, "event 0") }
    const { ending, key, position } = write
    const events = write._tag === "AdvanceRun" ? write.events : undefined
    if (!ending && !events) return write
    return {
      ...write,
      ...(events && { events: events.map((event, index) => this.#open(event, key, `event ${position + index}`)) }),
      ending: ending && { ...ending, outcome: this.#open(ending.outcome, key, "outcome") }
    }
  }

  #onStored(write) {
    for (const observer of this.#observers) observer(write)
    const key = write.key ?? write.run?.key
    const tell = (news, detail) => {
      const id = this.#ids.get(key)
      for (const { follower, matches } of this.#followers) if (matches(id)) follower[news]?.(id, detail?.())
    }
    // A repeated write is accepted too, and has the same key.
    if (write._tag === "CreateRun" && !this.#ids.has(key)) {
      this.#ids.set(key, write.run.id)
      tell("onStart")
    }
    if (write._tag === "Post" && write.signal) {
      const { key: signalKey, signal } = write.signal
      tell("onSignal", () =>
        JSON.parse(this.#open(write.message, key, `signal ${signal.length} ${signal} ${signalKey}`))
      )
    }
    if (write.ending) tell("onEnding", () => JSON.parse(write.ending.outcome))
    if (write._tag === "PurgeRun") tell("onPurge")
  }
}
