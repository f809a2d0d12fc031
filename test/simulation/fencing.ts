import { Effect } from "effect"

/** A store that takes any token, and any position, for the right one. */
export const withoutFencing = (store) => {
  const latest = new Map()
  const forge = (write) => (write._tag === "AdvanceRun" ? { ...write, ...latest.get(write.key) } : write)
  const commit = (write) =>
    Effect.map(
      Effect.suspend(() => store.commit([(write = forge(write))])),
      ([accepted]) => {
        if (accepted && write.events)
          latest.set(write.key, { token: write.token, position: write.position + write.events.length })
        return accepted
      }
    )
  return {
    ...store,
    claim: (request) =>
      Effect.tap(store.claim(request), ({ runs }) =>
        Effect.sync(() => runs.forEach(({ events, run, token }) => latest.set(run.key, { token, position: events })))
      ),
    commit: (writes) => Effect.forEach(writes, commit)
  }
}
