// Publishes a worker's definitions, and reads what workers have published.
import * as Effect from "effect/Effect"
import type { Publication } from "../../runtime/contract/definitions.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import {
  createVersion,
  idOf,
  joinVersion,
  readVersions,
  removeVersion,
  type Version
} from "../reading/definitionVersions.ts"
import type { Link } from "../connection/link.ts"
import { describeTaskList } from "../reading/taskLists.ts"

/**
 * Adds to each version of one task list whether workers still poll with it. A poller has the version that its identity
 * has published last.
 */
const withPollers = Effect.fnUntraced(function* (link: Link, taskList: string, versions: ReadonlyArray<Version>) {
  const starts = versions.flatMap((version) => version.workers.map((worker) => ({ ...worker, version })))
  const latest = new Map(starts.sort((a, b) => a.at - b.at).map(({ identity, version }) => [identity, version]))
  const { workers: pollers } = yield* describeTaskList(link, taskList)
  return versions.map((version): readonly [Version, Publication] => {
    const { catalog, workers } = version
    const seen = pollers.flatMap(({ identity, lastSeenAt }) => (latest.get(identity) === version ? lastSeenAt : []))
    const publishedAt = workers.at(-1)!.at
    return [
      version,
      { taskList, catalog, publishedAt, seenAt: Math.max(publishedAt, ...seen), isLive: seen.length > 0 }
    ]
  })
})

/** What workers have published, present and past. */
export const publications = Effect.fnUntraced(function* (link: Link): Effect.fn.Return<Array<Publication>, StoreError> {
  const byList = Map.groupBy(yield* link.call(() => readVersions(link)), ({ taskList }) => taskList)
  const all = yield* Effect.forEach(byList, ([list, versions]) => withPollers(link, list, versions), {
    concurrency: 10
  })
  return all.flat().map(([, publication]) => publication)
})

/**
 * A version is kept for this many milliseconds after a worker's start, because Temporal may not list that worker's
 * polls yet.
 */
const startingTime = 60_000

/** Stores a worker's definitions. A new version removes the versions of its task list that no worker has any more. */
export const publish = Effect.fnUntraced(
  function* (link: Link, { catalog, identity, taskList }: Record<"catalog" | "identity" | "taskList", string>) {
    const worker = { identity, at: Date.now() }
    const version: Version = { taskList, catalog, workers: [worker] }
    if (!(yield* createVersion(link, version))) return yield* joinVersion(link, version)
    const stored = yield* link.call(() => readVersions(link, taskList))
    const earlier = stored.filter((other) => idOf(other) !== idOf(version))
    if (earlier.length === 0) return
    for (const [other, { isLive, publishedAt }] of yield* withPollers(link, taskList, [...earlier, version]))
      if (!isLive && publishedAt < worker.at - startingTime) yield* removeVersion(link, other)
  },
  Effect.catch(({ message }) =>
    Effect.logWarning(`This worker cannot publish its definitions, which pulse start needs. ${message}`)
  )
)
