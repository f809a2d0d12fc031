// What a deploy would do to the `onEnd` handlers of its task list.
import * as Effect from "effect/Effect"
import { counted } from "../../internal/text.ts"
import { type CheckedRun, type Deploy, missingHandler } from "../contract/check.ts"
import { Engine } from "../contract/service.ts"
import { type ServedHook, servedOn, storedHookName } from "../model/hook.ts"
import { handlerOf } from "../model/job.ts"
import type { StoreError } from "../model/WorkflowError.ts"

/** Only a hook's request for an ending shows what the hook starts, so the hook is given a made-up ending. */
const targetProblem = ({ registry, taskList }: Deploy, hook: ServedHook): Effect.Effect<string | undefined> => {
  const { labels = {}, statuses, workflow = "check" } = hook.filter
  const ended = { id: "check", workflow, status: statuses[0]!, labels, endedAt: 0, error: "" }
  return Effect.match(hook.startFor(ended, "check", taskList), {
    onSuccess: ({ job, taskList: target, workflow }) =>
      target === taskList ? missingHandler(registry, handlerOf({ workflow, job: job !== undefined })) : undefined,
    onFailure: () => undefined
  })
}

/** The hooks whose runs would have no handler, and the hooks that the deploy drops while endings wait for them. */
export const failingHooks = Effect.fnUntraced(function* (
  deploy: Deploy
): Effect.fn.Return<Array<CheckedRun>, StoreError, Engine> {
  const [own, failing] = [servedOn(deploy.taskList, deploy.registry.hooks), new Array<CheckedRun>()]
  for (const hook of own) failing.push({ id: `onEnd:${hook.name}`, problem: yield* targetProblem(deploy, hook) })
  for (const { name, waiting } of yield* (yield* Engine).hooks.list) {
    const isOfList = name === storedHookName(name.split("@")[0]!, deploy.taskList)
    if (waiting === 0 || !isOfList || own.some((hook) => hook.name === name)) continue
    const problem = `It is not among the handlers, and ${counted(waiting, "ending waits", "endings wait")} for it. Keep it, or drop its endings with pulse hooks remove.`
    failing.push({ id: `onEnd:${name}`, problem })
  }
  return failing.filter(({ problem }) => problem !== undefined)
})
