// Temporal has one retention for a whole namespace, so a definition cannot have its own.
import * as Effect from "effect/Effect"
import { formatMillis } from "../../internal/duration.ts"
import { forEver, type Retention } from "../../runtime/model/retention.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { type Link, perClient } from "../connection/link.ts"
import { millisOf } from "../history/nativeEvents.ts"

/** For how many milliseconds the namespace keeps a run after its end. */
export const namespaceRetention = ({ call, client }: Link): Effect.Effect<number, StoreError> =>
  Effect.map(
    call(() => client.workflowService.describeNamespace({ namespace: client.options.namespace })),
    ({ config }) => millisOf(config?.workflowExecutionRetentionTtl) || Infinity
  )

/**
 * For this many milliseconds after a read of the namespace's retention, a shorter retention is accepted without another
 * read.
 */
const readLasts = 60_000

const lastRead = perClient(() => ({ millis: 0, at: -Infinity }))

/** Why the namespace cannot keep a definition's runs for as long as the definition asks, if it cannot. */
export const retentionProblem = Effect.fnUntraced(function* (
  link: Link,
  name: string,
  retention: Retention
): Effect.fn.Return<string | undefined, StoreError> {
  const [asked, read] = [Math.max(...Object.values(retention)), lastRead(link)]
  if (asked > read.millis || Date.now() > read.at + readLasts)
    Object.assign(read, { millis: yield* namespaceRetention(link), at: Date.now() })
  if (asked <= read.millis) return undefined
  const { namespace } = link.client.options
  return (
    `"${name}" keeps its runs for ${asked === forEver ? "ever" : formatMillis(asked)}, but namespace "${namespace}" removes them after ${formatMillis(read.millis)}. ` +
    `Shorten its retention, or raise the namespace's: temporal operator namespace update --namespace ${namespace} --retention DURATION.`
  )
})

/**
 * Why the namespace would keep a definition's runs for longer than the definition asks, if it would. Call
 * `retentionProblem` first, which reads the namespace's retention.
 */
export const keptLongerProblem = (link: Link, name: string, retention: Retention): string | undefined => {
  const [asked, { millis }] = [Math.min(...Object.values(retention), forEver), lastRead(link)]
  if (asked >= Math.min(millis, forEver)) return undefined
  return (
    `"${name}" has a retention of ${formatMillis(asked)}, but namespace "${link.client.options.namespace}" keeps its runs, and their ids taken, ` +
    `for ${millis === Infinity ? "ever" : formatMillis(millis)}. Use a namespace with that retention, or give Temporal.layer keepRunsLonger: true.`
  )
}
