// Temporal has no place for a namespace's own data, so each version of a task list's definitions is kept in a paused
// schedule that has no times. A version holds no secret and is not encrypted, so it stays readable when keys change.
import { ScheduleAlreadyRunning, ScheduleNotFoundError } from "@temporalio/client"
import { defaultPayloadConverter } from "@temporalio/common"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Schema from "effect/Schema"
import { shortHash } from "../../internal/ids.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import { isStale } from "../connection/failures.ts"
import type { Link } from "../connection/link.ts"
import { decoded } from "../history/nativeEvents.ts"

/** The argument of such a schedule's action. It is stored: add optional keys, and change none. */
const Version = Schema.Struct({
  taskList: Schema.String,
  catalog: Schema.String,
  /** The latest workers that have started with this version, oldest first. */
  workers: Schema.NonEmptyArray(Schema.Struct({ identity: Schema.String, at: Schema.Finite }))
})
export type Version = typeof Version.Type

const name = "pulse-definitions"

/** How many workers a version lists. */
const mostWorkers = 500

/** How often a worker tries to add itself to a version that other workers are changing. */
const mostTries = 8

const prefixOf = (taskList: string): string => `${name}-${shortHash(taskList)}-`

/** The id of a version's schedule. */
export const idOf = ({ catalog, taskList }: Version): string => prefixOf(taskList) + shortHash(catalog)

const unlessRemoved = (error: unknown): Promise<undefined> =>
  error instanceof ScheduleNotFoundError ? Promise.resolve(undefined) : Promise.reject(error)

/** The versions of one task list, or of all. */
export const readVersions = async ({ plain: { schedule } }: Link, taskList?: string): Promise<Array<Version>> => {
  const prefix = taskList === undefined ? `${name}-` : prefixOf(taskList)
  const versions: Array<unknown> = []
  for await (const { scheduleId } of schedule.list({ query: "TemporalSchedulePaused = true" }))
    if (scheduleId.startsWith(prefix))
      versions.push((await schedule.getHandle(scheduleId).describe().catch(unlessRemoved))?.action.args?.[0])
  return versions.filter(Schema.is(Version))
}

/** Stores a version, and says whether it is new. */
export const createVersion = (link: Link, version: Version): Effect.Effect<boolean, StoreError> =>
  link.call(() =>
    link.plain.schedule
      .create({
        scheduleId: idOf(version),
        spec: {},
        action: { type: "startWorkflow", workflowType: name, workflowId: name, taskQueue: name, args: [version] },
        state: { paused: true, note: "Holds the definitions of effect-pulse's workers, for pulse start." }
      })
      .then(
        () => true,
        (error) => (error instanceof ScheduleAlreadyRunning ? false : Promise.reject(error))
      )
  )

/** Removes a version. */
export const removeVersion = (link: Link, version: Version): Effect.Effect<void, StoreError> =>
  link.call(() => link.plain.schedule.getHandle(idOf(version)).delete().catch(unlessRemoved))

/**
 * Adds the one worker in `version` to the stored version. Temporal may drop an update that another worker's update has
 * overtaken, and still report success. So only the next read shows whether the update was made.
 */
export const joinVersion = Effect.fnUntraced(function* (
  { call, client: { options, workflowService } }: Link,
  version: Version
): Effect.fn.Return<void, StoreError> {
  const [worker] = version.workers
  const target = { namespace: options.namespace, scheduleId: idOf(version) }
  for (let tries = 0; ; tries++) {
    const { conflictToken, schedule } = yield* call(() => workflowService.describeSchedule(target))
    const action = schedule!.action!.startWorkflow!
    const stored = decoded<[Version]>(action.input)[0]!.workers
    if (stored.some(({ at, identity }) => identity === worker.identity && at >= worker.at)) return
    if (tries === mostTries) return yield* new StoreError({ message: "Too many workers have started at once." })
    const others = stored.filter(({ identity }) => identity !== worker.identity)
    const workers = Arr.append(others.slice(1 - mostWorkers), worker)
    action.input = { payloads: [defaultPayloadConverter.toPayload({ ...version, workers })] }
    const update = { ...target, schedule: schedule!, conflictToken, requestId: crypto.randomUUID() }
    yield* Effect.catchIf(
      call(() => workflowService.updateSchedule(update)),
      ({ cause }) => isStale(cause),
      () => Effect.void
    )
    yield* Effect.sleep((yield* Random.next) * 25 * (2 ** tries - 1))
  }
})
