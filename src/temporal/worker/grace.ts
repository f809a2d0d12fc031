// The worker's side of `NativeGrace.ts`.
import * as Effect from "effect/Effect"
import { graceLeft, type GraceReader } from "../../runtime/contract/grace.ts"
import { makeInspector } from "../reading/inspect.ts"
import type { Link } from "../connection/link.ts"
import { readPauses } from "../gates/pauses.ts"

/** The milliseconds of further grace that pauses give a run whose grace has passed. */
export const answerAboutGrace = (link: Link, id: string): Effect.Effect<number> => {
  const { describe, history } = makeInspector(link)
  const pauses: GraceReader<never>["pauses"] = (taskList) =>
    Effect.map(readPauses(link, taskList), (all) =>
      all.map((pause) => ({ ...pause, activity: pause.activity, taskList }))
    )
  return Effect.suspend(() => graceLeft({ describe, history, pauses }, id, Date.now()))
}
