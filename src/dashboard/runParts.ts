// What a run's page and the previews of its actions both show.
import * as Effect from "effect/Effect"
import { brief, nameOfRun, precedenceOf, utc, waitingFor } from "../diagnosis/narrate.ts"
import { formatMillis } from "../internal/duration.ts"
import { hideSecrets } from "../internal/secrets.ts"
import { Engine } from "../runtime/contract/service.ts"
import type { RunDescription } from "../runtime/contract/views.ts"
import type { Event, SignalMessage } from "../runtime/model/history.ts"
import { transferOf } from "../runtime/model/progress.ts"
import { describeSignal } from "../runtime/model/update.ts"
import { type Content, type Html, markup } from "./html.ts"
import type { Reading } from "./layout.ts"
import { address, link, runLink, runsLink, taskListAddress, withRunLinks } from "./links.ts"
import { ago, folded, paragraph, section, short } from "./parts.ts"
import { failureLink, statusBadge } from "./runs.ts"

/** A run in one sentence. */
export const runSummary = (run: RunDescription, now: number): Html => {
  const { deadline, endedAt, lastFailure, parent, startedAt, taskList, workflow } = run
  return markup`<p id="summary">${statusBadge(run)} ${runsLink({ workflow }, nameOfRun(run))} on ${link(taskListAddress(taskList), taskList)}${precedenceOf(run)},
    started ${short(utc(startedAt))}, ${endedAt === undefined ? "going for" : "took"} ${formatMillis(Math.max(0, (endedAt ?? now) - startedAt))}${[
      endedAt === undefined && deadline !== undefined && markup`, times out at ${short(utc(deadline))}`,
      parent !== undefined && markup`, child of ${runLink(parent)}`,
      run.debounce?.followUp !== undefined && markup`, to be followed by ${runLink(run.debounce.followUp)}`,
      run.cancelRequested &&
        markup`, <b>${run.status === "parked" ? "to be cancelled once it can go on" : "being cancelled"}</b>`,
      (lastFailure ?? run.ownCode) && markup`, last failure ${failureLink(run)}`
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

/** The most arrived signals that are listed. */
const mostArrivals = 50

/**
 * The latest signals and requests that an open run has received, newest first, including the messages that no worker
 * has read.
 */
export const arrivals = Effect.fnUntraced(function* (
  run: RunDescription,
  events: ReadonlyArray<Event>,
  now: number
): Reading<Content> {
  if (run.endedAt !== undefined) return false
  const line = (message: SignalMessage & { readonly at: number }, remark: string | false): Html =>
    paragraph(
      markup`${describeSignal(message)} with ${brief(hideSecrets(message.value))} ${ago(message.at, now)}${remark && markup` <b>${remark}</b>`}`
    )
  // A body that takes a signal and stops waiting for that name leaves a later event.
  const quietFrom = events.findLastIndex(({ _tag }) => _tag !== "SignalReceived")
  const isAwaited = ({ request, signal }: SignalMessage): boolean | undefined =>
    (request ? run.awaitedUpdates : run.awaitedSignals)?.includes(signal)
  const received = events.flatMap((event, index) => (event._tag === "SignalReceived" ? { event, index } : []))
  const lines = [
    ...received
      .slice(-mostArrivals)
      .map(({ event, index }) =>
        line(event, index > quietFrom && !isAwaited(event) && "The run does not wait for it.")
      ),
    ...(yield* (yield* Engine).inbox(run.id)).slice(-mostArrivals).map((each) => line(each, "It is not read yet."))
  ]
  return (
    lines.length > 0 &&
    section(
      "arrivals",
      "Arrived",
      folded(lines.reverse(), 5, (some) => some)
    )
  )
})
