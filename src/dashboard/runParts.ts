// What a run's page and the previews of its actions both show.
import * as Effect from "effect/Effect"
import { brief, nameOfRun, precedenceOf, utc, waitingFor } from "../diagnosis/narrate.ts"
import { formatMillis } from "../internal/duration.ts"
import { hideSecrets } from "../internal/secrets.ts"
import { Engine } from "../runtime/contract/service.ts"
import type { RunDescription } from "../runtime/contract/views.ts"
import { transferOf } from "../runtime/model/progress.ts"
import { describeSignal } from "../runtime/model/update.ts"
import { type Content, type Html, markup } from "./html.ts"
import type { Reading } from "./layout.ts"
import { address, link, runLink, runsLink, taskListAddress, withRunLinks } from "./links.ts"
import { folded, paragraph, section, short, timeAgo } from "./parts.ts"
import { failureLink, statusBadge } from "./runs.ts"

/** A run in one sentence. */
export const runSummary = (run: RunDescription, now: number): Html => {
  const { deadline, endedAt, lastFailure, parent, startedAt, taskList, workflow } = run
  return markup`<p id="summary">${statusBadge(run)} ${runsLink({ workflow }, nameOfRun(run))} on ${link(taskListAddress(taskList), taskList)}${precedenceOf(run)},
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

/** The signals and requests that are stored for a run, and are not among its events yet. */
export const unreadSignals = Effect.fnUntraced(function* (run: RunDescription, now: number): Reading<Content> {
  const all = run.endedAt === undefined ? yield* (yield* Engine).inbox(run.id) : []
  const lines = all.map((message) =>
    paragraph(
      markup`${describeSignal(message)} with ${brief(hideSecrets(message.value))}, at ${timeAgo(message.at, now)}`
    )
  )
  return (
    all.length > 0 &&
    section(
      "unread",
      "Arrived, and not read yet",
      folded(lines, 10, (some) => some)
    )
  )
})
