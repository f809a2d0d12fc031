// Temporal has no place for a namespace's own data, so each version of a task list's definitions is kept in a paused
// schedule that has no times. It holds no secret and passes no codec, so it outlasts every key.
import {
  ScheduleAlreadyRunning,
  ScheduleClient,
  ScheduleNotFoundError,
  type ScheduleOptionsAction
} from "@temporalio/client"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { shortHash } from "../internal/ids.ts"
import type { Publication } from "../runtime/contract/definitions.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import type { Link } from "./link.ts"
import { describeTaskList } from "./taskLists.ts"

/** The argument of such a schedule's action. It is stored: add optional keys, and change none. */
const Version = Schema.Struct({
  taskList: Schema.String,
  catalog: Schema.String,
  encrypts: Schema.optionalKey(Schema.Boolean),
  /** The latest workers that have started with it, oldest first. */
  workers: Schema.NonEmptyArray(Schema.Struct({ identity: Schema.String, at: Schema.Finite }))
})
type Version = typeof Version.Type

const [name, mostWorkers] = ["pulse-definitions", 500]

const prefixOf = (taskList: string): string => `${name}-${shortHash(taskList)}-`

const idOf = ({ catalog, encrypts, taskList }: Version): string =>
  prefixOf(taskList) + shortHash(encrypts ? `encrypted ${catalog}` : catalog)

const schedulesOf = ({ client }: Link): ScheduleClient =>
  new ScheduleClient({ connection: client.connection, namespace: client.options.namespace })

const toAction = (version: Version): ScheduleOptionsAction => ({
  type: "startWorkflow",
  workflowType: name,
  workflowId: name,
  taskQueue: name,
  args: [version]
})

const unlessRemoved = (error: unknown): Promise<undefined> =>
  error instanceof ScheduleNotFoundError ? Promise.resolve(undefined) : Promise.reject(error)

const versionsWith = (link: Link, prefix: string): Effect.Effect<Array<Version>, StoreError> =>
  link.call(async () => {
    const [schedules, versions] = [schedulesOf(link), new Array<unknown>()]
    for await (const { scheduleId } of schedules.list({ query: "TemporalSchedulePaused = true" }))
      if (scheduleId.startsWith(prefix))
        versions.push((await schedules.getHandle(scheduleId).describe().catch(unlessRemoved))?.action.args?.[0])
    return versions.filter(Schema.is(Version))
  })

/** The versions of one task list. A poller has the version that its identity has published last. */
const withPollers = Effect.fnUntraced(function* (link: Link, taskList: string, versions: ReadonlyArray<Version>) {
  const starts = versions.flatMap((version) => version.workers.map((worker) => ({ ...worker, version })))
  const latest = new Map(starts.sort((a, b) => a.at - b.at).map(({ identity, version }) => [identity, version]))
  const { workers: pollers } = yield* describeTaskList(link, taskList)
  return versions.map((version): readonly [Version, Publication] => {
    const { catalog, encrypts, workers } = version
    const seen = pollers.flatMap(({ identity, lastSeenAt }) => (latest.get(identity) === version ? lastSeenAt : []))
    const publishedAt = workers.at(-1)!.at
    return [
      version,
      { taskList, catalog, encrypts, publishedAt, seenAt: Math.max(publishedAt, ...seen), isLive: seen.length > 0 }
    ]
  })
})

/** What workers have published, present and past. */
export const publications = Effect.fnUntraced(function* (link: Link): Effect.fn.Return<Array<Publication>, StoreError> {
  const byList = Map.groupBy(yield* versionsWith(link, `${name}-`), ({ taskList }) => taskList)
  const all = yield* Effect.forEach(byList, ([list, versions]) => withPollers(link, list, versions), {
    concurrency: 10
  })
  return all.flat().map(([, publication]) => publication)
})

/** A version is kept for so many milliseconds after a start, because Temporal may not list that worker's polls yet. */
const startingTime = 60_000

/** Stores a worker's definitions. A new version removes those of its task list that no worker has any more. */
export const publish = Effect.fnUntraced(
  function* (link: Link, { catalog, identity, taskList }: Record<"catalog" | "identity" | "taskList", string>) {
    const [schedules, worker] = [schedulesOf(link), { identity, at: Date.now() }]
    const version: Version = { taskList, catalog, encrypts: link.keyring.current !== undefined, workers: [worker] }
    const scheduleId = idOf(version)
    const state = { paused: true, note: "Holds the definitions of effect-pulse's workers, for pulse start." }
    const isNew = yield* link.call(() =>
      schedules.create({ scheduleId, spec: {}, action: toAction(version), state }).then(
        () => true,
        (error) => (error instanceof ScheduleAlreadyRunning ? false : Promise.reject(error))
      )
    )
    if (!isNew)
      return yield* link.call(() =>
        schedules.getHandle(scheduleId).update(({ action }) => {
          const others = (action.args![0] as Version).workers.filter((other) => other.identity !== identity)
          const workers = Arr.append(others.slice(1 - mostWorkers), worker)
          return { spec: {}, action: toAction({ ...version, workers }), state }
        })
      )
    const earlier = (yield* versionsWith(link, prefixOf(taskList))).filter((other) => idOf(other) !== scheduleId)
    if (earlier.length === 0) return
    for (const [other, { isLive, publishedAt }] of yield* withPollers(link, taskList, [...earlier, version]))
      if (!isLive && publishedAt < worker.at - startingTime)
        yield* link.call(() => schedules.getHandle(idOf(other)).delete().catch(unlessRemoved))
  },
  Effect.catch(({ message }) =>
    Effect.logWarning(`This worker cannot publish its definitions, which pulse start needs. ${message}`)
  )
)
