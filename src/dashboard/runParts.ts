// What a run's page and the previews of its actions both show.
import { nameOfRun, precedenceOf, utc, waitingFor } from "../diagnosis/narrate.ts"
import { transferOf } from "../diagnosis/progress.ts"
import { formatMillis } from "../internal/duration.ts"
import type { RunDescription } from "../runtime/contract/views.ts"
import { type Content, type Html, markup } from "./html.ts"
import { address, link, runLink, runsLink, withRunLinks } from "./links.ts"
import { folded, paragraph, section, short } from "./parts.ts"
import { failureLink, statusBadge } from "./runs.ts"

/** A run in one sentence. */
export const runSummary = (run: RunDescription, now: number): Html => {
  const { deadline, endedAt, lastFailure, parent, startedAt, taskList, workflow } = run
  return markup`<p id="summary">${statusBadge(run)} ${runsLink({ workflow }, nameOfRun(run))} on ${runsLink({ taskList }, taskList)}${precedenceOf(run)},
    started ${short(utc(startedAt))}, ${endedAt === undefined ? "going for" : "took"} ${formatMillis(Math.max(0, (endedAt ?? now) - startedAt))}${[
      endedAt === undefined && deadline !== undefined && markup`, times out at ${short(utc(deadline))}`,
      parent !== undefined && markup`, child of ${runLink(parent)}`,
      run.cancelRequested &&
        markup`, <b>${run.status === "parked" ? "to be cancelled once it can go on" : "being cancelled"}</b>`,
      lastFailure && markup`, last failure ${failureLink(run)}`
    ]}</p>`
}

/** What a run is waiting for, with the progress of its transfers. */
export const waits = (run: RunDescription, now: number): Content => {
  const all = waitingFor(run, now).map(({ checkpoint, run: child, words }) => {
    const share = transferOf(checkpoint)?.share
    return [
      paragraph([
        withRunLinks(words, child === undefined ? [] : [child]),
        checkpoint !== undefined && markup` ${link(address("values", { id: run.id }), "details")}`
      ]),
      share !== undefined && markup`<progress value="${share}"></progress>`
    ]
  })
  return (
    all.length > 0 &&
    section(
      "waits",
      "Waiting for",
      folded(all, 10, (some) => some)
    )
  )
}
