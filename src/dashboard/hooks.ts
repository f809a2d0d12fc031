// The stored `onEnd` handlers that no worker has, and the action that removes such a hook. A hook without a worker
// tells nobody of a failure.
import * as Effect from "effect/Effect"
import { counted } from "../internal/text.ts"
import { engineTime } from "../runtime/contract/time.ts"
import type { HookDescription } from "../runtime/contract/views.ts"
import * as Runs from "../runtime/Runs.ts"
import type { Action } from "./action.ts"
import type { Content } from "./html.ts"
import { address, button, idFor } from "./links.ts"
import { section, table, timeAgo } from "./parts.ts"

/** A card with the hooks that no worker has, or nothing if every hook has a worker. */
export const unservedHooks = (hooks: ReadonlyArray<HookDescription>, now: number, actions: boolean): Content => {
  const rows = hooks
    .filter(({ served }) => !served)
    .map(({ name, oldestAt, retired, waiting }) => ({
      id: idFor("hook", name),
      cells: [
        name,
        counted(waiting, "ending") + (retired ? ". Later ones are no longer kept" : ""),
        oldestAt !== undefined && timeAgo(oldestAt, now),
        button(address("remove-hook", { name }), "Remove")
      ]
    }))
  const head = ["Name", "Waiting", "Oldest", ...(actions ? ["Repair"] : [])]
  return rows.length > 0 && section("hooks", "onEnd handlers that no worker has", table(head, rows), "parked")
}

const findUnserved = (query: URLSearchParams) =>
  Effect.map(Runs.hooks, (hooks) => hooks.find(({ name, served }) => name === query.get("name") && !served))

const nothingToRemove = "A worker has it again, or it has been removed."

/** Removes a hook that has been taken out of the handlers. */
export const removeHook: Action = {
  back: () => address(""),
  preview: Effect.fnUntraced(function* (query) {
    const hook = yield* findUnserved(query)
    return {
      title: `Remove onEnd: ${query.get("name") ?? ""}`,
      effect: hook
        ? "The endings that wait for it are dropped, and start nothing. If its workers are only down, start them instead."
        : nothingToRemove,
      confirm: hook !== undefined && "Remove",
      touches: hook && unservedHooks([hook], yield* engineTime, false),
      shown: {}
    }
  }),
  perform: Effect.fnUntraced(function* (query) {
    const hook = yield* findUnserved(query)
    if (hook === undefined) return { verdict: "notDone", words: nothingToRemove }
    const dropped = yield* Runs.removeHook(hook.name)
    return { verdict: "done", words: `onEnd "${hook.name}" is removed, with ${counted(dropped, "ending")}.` }
  })
}
