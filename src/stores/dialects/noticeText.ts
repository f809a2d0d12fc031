// The text form of notices between processes: one line each, with tabs between the fields. Only the last field may
// contain a tab, and no field may contain a line break.
import type { Notice } from "../../runtime/engine/store/notices.ts"

/** The notices that are still to be sent. Of notices that differ only in their time, only the earliest is kept. */
export class PendingNotices {
  #times = new Map<string, number>()

  add(notice: Notice): void {
    const [line, at] = [fieldsOf(notice), "at" in notice ? notice.at : 0]
    if (at < (this.#times.get(line) ?? Infinity)) this.#times.set(line, at)
  }

  /**
   * Removes the notices, and returns them as messages of at most 7,999 bytes, PostgreSQL's limit. Each begins with
   * `sender`.
   */
  take(sender: string): Array<string> {
    const messages: Array<string> = []
    let bytes = Infinity
    for (const [fields, at] of this.#times) {
      const line = `\n${at}\t${fields}`
      const size = Buffer.byteLength(line)
      if (bytes + size >= 8000) {
        messages.push(sender)
        bytes = Buffer.byteLength(sender)
      }
      messages[messages.length - 1] += line
      bytes += size
    }
    this.#times = new Map()
    return messages
  }
}

const fieldsOf = (notice: Notice): string => {
  switch (notice._tag) {
    case "RunQueued":
    case "TaskQueued":
      return `${notice._tag}\t${notice.taskList ?? ""}${notice.rank ? `\t${notice.rank.priority}\t${notice.rank.fairness}` : ""}`
    case "Posted":
      return `Posted\t${notice.key}\t${notice.owner}\t${notice.taskList}`
    case "Disowned":
      return `Disowned\t${notice.key}\t${notice.owner}`
    case "Settled":
    case "Advanced":
    case "Fed":
      return `${notice._tag}\t${notice.key}`
    case "Published":
      return `Published\t${notice.key}\t${notice.name}`
    case "Overdue":
    case "Kept":
    case "Unknown":
      return notice._tag
  }
}

const fromLine = (line: string): Notice => {
  const [time, _tag, first = "", second = "", third = ""] = line.split("\t")
  const at = Number(time) || 0
  switch (_tag) {
    case "RunQueued":
    case "TaskQueued":
      return {
        _tag,
        taskList: first || undefined,
        at,
        ...(third && { rank: { priority: Number(second), fairness: Number(third) } })
      }
    case "Posted":
      return { _tag, key: first, owner: second, taskList: third }
    case "Disowned":
      return { _tag, key: first, owner: second }
    case "Settled":
    case "Advanced":
    case "Fed":
      return { _tag, key: first }
    case "Published":
      return { _tag, key: first, name: line.split("\t").slice(3).join("\t") }
    case "Overdue":
    case "Kept":
      return { _tag, at }
    default:
      return { _tag: "Unknown" }
  }
}

/** The notices in a message, or none if the reader sent the message. */
export const fromMessage = (message: string, reader: string): ReadonlyArray<Notice> =>
  message.startsWith(reader) ? [] : message.split("\n").slice(1).map(fromLine)
