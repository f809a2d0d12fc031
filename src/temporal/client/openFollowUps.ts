// A follow-up is a helper workflow, so listings leave it out. It may outlast its run by half a minute, or until a
// worker starts.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { asksForFailure, type RunFilter, toFilter } from "../../runtime/contract/filter.ts"
import type { EngineService } from "../../runtime/contract/service.ts"
import { type Link, streamOf } from "../connection/link.ts"
import { readFollowUp } from "./followUps.ts"
import { followUpType } from "../protocol/debounce.ts"

type Given = NonNullable<Effect.Success<ReturnType<typeof readFollowUp>>>

/** Whether a filter would match the run that a follow-up is going to start. */
const matches = (filter: RunFilter, { after: { id }, latest, taskList, workflow }: Given): boolean =>
  id.startsWith(filter.idPrefix ?? "") &&
  id.includes(filter.idContains ?? "") &&
  (filter.workflow ?? workflow) === workflow &&
  (filter.taskList ?? taskList) === taskList &&
  latest.since >= (filter.startedFrom ?? -Infinity) &&
  latest.since < (filter.startedBefore ?? Infinity) &&
  Object.entries(filter.labels ?? {}).every(([name, value]) => latest.carried[1].labels?.[name] === value)

/**
 * `EngineService.openFollowUps`. Only a follow-up's history says what it will start, so this reads each open follow-up.
 */
export const openFollowUps = (link: Link): EngineService["openFollowUps"] =>
  Effect.fnUntraced(function* (listing) {
    const filter = toFilter(listing, Date.now())
    if (filter.waiting || asksForFailure(filter) || filter.statuses?.includes("running") === false)
      return { found: [], unreadable: [] }
    const query = `WorkflowType = '${followUpType}' AND ExecutionStatus = 'Running'`
    const open = yield* Stream.runCollect(streamOf(link, () => link.plain.workflow.list({ query })))
    const [found, unreadable] = yield* Effect.partition(
      open,
      ({ runId: key, startTime, workflowId: id }) =>
        Effect.map(readFollowUp(link, { id, key: id.slice(followUpType.length + 1) }), (given) =>
          given && matches(filter, given) ? [{ id, key, startedAt: startTime.getTime() }] : []
        ),
      { concurrency: 10 }
    )
    return { found: found.flat(), unreadable }
  })
