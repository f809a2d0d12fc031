// Reads a run's first unread messages, and a short history, together with the run's row.
import * as Arr from "effect/Array"
import type { Fragment } from "effect/sql/Statement"
import { claimedMessages, type InboxRow, type Unread } from "../../runtime/engine/store/Store.ts"
import type { Dialect } from "./Dialect.ts"
import { type RunRecord, type TableRecord, toFirstAttempt } from "./rows.ts"
import { jsonArrays } from "./selects.ts"

/** What `unreadColumns` gives. `mail` is a JSON array of `Mail`. */
export interface UnreadRecord extends Pick<
  RunRecord,
  "token" | "events" | "messages_posted" | "messages_read" | "attempt_worker" | "attempt_started_at"
> {
  readonly mail: string | null
}

/** A message, perhaps without its text. */
export interface InboxRecord extends Omit<TableRecord<"messages">, "run" | "message"> {
  readonly bytes: number
  readonly message: string | null
}

type Mail = [
  number: number,
  bytes: number,
  signal: string | null,
  request: 1 | null,
  key: string | null,
  at: number | null,
  text: string | null
]

/** SQL for a JSON array with some values of each event or message of the run whose key is in the column `key`. */
export const jsonRowsOf = (dialect: Dialect, name: "events" | "messages", key: string, values: string): Fragment =>
  dialect.sql`(SELECT ${jsonArrays(dialect, values, "ORDER BY number")} FROM ${dialect.table(name)} WHERE run = ${dialect.sql.literal(key)})`

const mail = `number, octet_length(message), signal, request, signal_key, sent_at,
  CASE WHEN octet_length(message) <= ${claimedMessages.bytes} THEN message END`

/** The columns of an `UnreadRecord`, for the run in the row `run`. */
export const unreadColumns = (dialect: Dialect, run: string): Fragment =>
  dialect.sql`token, events, messages_posted, messages_read, attempt_worker, attempt_started_at,
    CASE WHEN messages_posted - messages_read BETWEEN 1 AND ${dialect.sql.literal(String(claimedMessages.count))}
      THEN ${jsonRowsOf(dialect, "messages", `${run}.key`, mail)} END AS mail`

/** A message as its run's owner gets it. */
export const toInboxRow = ({
  bytes,
  message,
  number,
  request,
  sent_at,
  signal,
  signal_key
}: InboxRecord): InboxRow => ({
  number,
  bytes,
  signal: signal === null ? null : { signal, ...(request === 1 && { request: true }), key: signal_key!, at: sent_at! },
  message
})

const fromMail = ([number, bytes, signal, request, signal_key, sent_at, message]: Mail): InboxRow =>
  toInboxRow({ number, bytes, signal, request, signal_key, sent_at, message })

/** A run's messages as its owner gets them, up to the first message that is too large. */
export const toUnread = (record: UnreadRecord): Unread => ({
  token: record.token!,
  events: record.events,
  read: record.messages_read,
  posted: record.messages_posted,
  firstAttempt: toFirstAttempt(record),
  messages:
    record.mail === null
      ? []
      : Arr.takeWhile((JSON.parse(record.mail) as Array<Mail>).map(fromMail), ({ message }) => message !== null)
})
