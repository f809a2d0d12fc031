// The failed runs that hold their lines, for the front page.
import { nameOfRun } from "../diagnosis/narrate.ts"
import { counted } from "../internal/text.ts"
import type { HeldLine } from "../runtime/contract/lines.ts"
import type { Content } from "./html.ts"
import { idFor, runLink } from "./links.ts"
import { folded, note, section, table, timeAgo } from "./parts.ts"

const head = ["Held by", "Workflow", "Status", "Since", "Waiting"]

/** A card with the held lines, or nothing if no line is held. */
export const heldLinesCard = (lines: ReadonlyArray<HeldLine>, now: number): Content => {
  const rows = lines.map((run) => ({
    id: idFor("line", run.key),
    cells: [runLink(run.id), nameOfRun(run), run.status, timeAgo(run.endedAt!, now), counted(run.waiting, "run")]
  }))
  const body = [
    folded(rows, 10, (some) => table(head, some)),
    note("A line goes on once the run that holds it is resumed, restarted or dismissed.")
  ]
  return rows.length > 0 && section("lines", "Held lines", body, "failed")
}
