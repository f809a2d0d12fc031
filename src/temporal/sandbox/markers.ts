// Temporal adds each marker to a search attribute while the attribute is under 2 KiB, and a replay must stop adding at
// the same marker. If a deploy took a patch out of the code, the replay would stop later. So once the attribute is half
// full, the next marker is padded to fill the attribute alone.
import * as Temporal from "@temporalio/workflow"
import { byteSize } from "../../internal/text.ts"
import { secretPrefix } from "../../runtime/model/admission.ts"
import { droppedPrefix, fetchPrefix, longPrefix, refusedPrefix } from "../../runtime/model/history.ts"

const attributeBytes = 2048

/** The prefixes of our own markers, which no deploy takes out. */
const ownPrefixes = ["pulse/", droppedPrefix, fetchPrefix, longPrefix, refusedPrefix, secretPrefix]

/** The markers of one run, up to the first padded marker that is our own. */
interface Recorded {
  readonly names: Set<string>
  bytes: number
  isFull: boolean
}

/** The markers of the current run. All runs share a module, but each run has its own globals. */
const recordedInRun = (): Recorded =>
  ((globalThis as { pulseMarkers?: Recorded }).pulseMarkers ??= { names: new Set(), bytes: 0, isFull: false })

/** A marker is recorded as deprecated from the start, so that it can be taken out of the code in one step. */
const record = (id: string): boolean => {
  if (!Temporal.workflowInfo().unsafe.isReplaying) Temporal.deprecatePatch(id)
  return Temporal.patched(id)
}

/** `Workflow.patched` on Temporal. A replay takes the marker in whichever form history has it. */
export const patched = (name: string): boolean => {
  const recorded = recordedInRun()
  if (recorded.names.has(name)) return true
  if (recorded.isFull) return record(name)
  const bytes = recorded.bytes + byteSize(`${JSON.stringify(name)},`, 0)
  const mayPad = Temporal.workflowInfo().unsafe.isReplaying || bytes > attributeBytes / 2
  const isPadded = mayPad && record(name.padEnd(attributeBytes, "."))
  if (!isPadded && !record(name)) return false
  recorded.names.add(name)
  recorded.bytes = bytes
  recorded.isFull = isPadded && ownPrefixes.some((prefix) => name.startsWith(prefix))
  return true
}

/**
 * Whether to issue a command that is `wanted`. A replay issues it exactly where the original run did, whatever the code
 * wants now.
 */
export const asRecorded = (name: string, wanted: boolean): boolean =>
  (wanted || Temporal.workflowInfo().unsafe.isReplaying) && patched(name)
