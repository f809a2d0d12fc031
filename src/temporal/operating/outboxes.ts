// While an outbox has stuck rows, an open record holds its report, so that every process of the namespace sees those
// rows.
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { shortHash } from "../../internal/ids.ts"
import type { OutboxReport, OutboxReports } from "../../runtime/contract/outboxes.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import { callFor, type Link, streamOf, unlessMissing } from "../connection/link.ts"
import { recordQueue } from "../protocol/records.ts"

const type = "pulse/stuck-outbox"

/**
 * Each write creates a workflow, so a report with the same counts replaces the last report only after this many
 * milliseconds.
 */
const renewedAfter = 3_600_000

const counts = ["refused", "unreadable", "held"] as const

const save = Effect.fnUntraced(
  function* (link: Link, report: OutboxReport) {
    const workflowId = `${type}:${shortHash(report.name)}`
    const handle = link.plain.workflow.getHandle(workflowId)
    const found = yield* unlessMissing(callFor(link, workflowId, () => handle.describe()))
    const last = found?.status.name === "RUNNING" ? (found.memo!.report as OutboxReport) : undefined
    if (report.refused + report.unreadable === 0) {
      if (last) yield* unlessMissing(callFor(link, workflowId, () => handle.terminate("No row is stuck.")))
      return
    }
    if (last && report.at - last.at < renewedAfter && counts.every((count) => last[count] === report[count])) return
    yield* callFor(link, workflowId, () =>
      link.plain.workflow.start(type, {
        workflowId,
        taskQueue: recordQueue,
        workflowIdConflictPolicy: "TERMINATE_EXISTING",
        workflowExecutionTimeout: "1 day",
        memo: { report }
      })
    )
  },
  Effect.mapError(({ message }) => new StoreError({ message }))
)

/** The reports of the namespace's outboxes that have stuck rows. */
export const outboxesOn = (link: Link): OutboxReports => ({
  save: (report) => save(link, report),
  list: () =>
    streamOf(link, () =>
      link.plain.workflow.list({ query: `WorkflowType = '${type}' AND ExecutionStatus = 'Running'` })
    ).pipe(
      Stream.map(({ memo }) => memo!.report as OutboxReport),
      Stream.runCollect
    )
})
