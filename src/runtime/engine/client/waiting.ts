// Reads the values that a live run has stored beside its history. Each read dies if a value cannot be decoded.
import * as Effect from "effect/Effect"
import type { ExportedRun } from "../../contract/views.ts"
import { type Message, read } from "../../model/messages.ts"
import type { StoreError } from "../../model/WorkflowError.ts"
import { pageBytes } from "../store/Store.ts"
import { briefly } from "./calls.ts"
import type { Services } from "./services.ts"

/** All of a run's unread messages, in order. */
export const messagesOf = Effect.fnUntraced(function* (
  key: string
): Effect.fn.Return<Array<Message>, StoreError, Services> {
  const messages: Array<Message> = []
  for (let from = 0; ;) {
    const page = yield* briefly((store) => store.messages(key, from, Infinity, pageBytes))
    if (page.length === 0) return messages
    for (const { message } of page) messages.push(read.message(message))
    from = page.at(-1)!.number + 1
  }
})

/** The latest checkpoints of a run's running attempts. */
export const checkpointsOf = (
  key: string
): Effect.Effect<NonNullable<ExportedRun["checkpoints"]>, StoreError, Services> =>
  Effect.map(
    briefly((store) => store.tasksOf(key)),
    (tasks) =>
      tasks.flatMap(({ id: task, progress }) => {
        const checkpoint = progress === null ? undefined : read.progress(progress).checkpoint
        return checkpoint === undefined ? [] : { task, checkpoint }
      })
  )
