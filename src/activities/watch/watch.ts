// A watch among a worker's handlers. It has workflows of its own, because its `payload` is code.
import * as Effect from "effect/Effect"
import { checkName } from "../../internal/checks.ts"
import { forever } from "../../policy/RetryPolicy.ts"
import { runOptionsOf } from "../../runtime/contract/options.ts"
import { requestOf, toStoredStart } from "../../runtime/contract/storedStart.ts"
import { defineActivity } from "../../runtime/model/activity.ts"
import { combine, type Handler } from "../../runtime/model/handler.ts"
import { watchPrefix } from "../../runtime/model/ownRuns.ts"
import type { StartRequest } from "../../runtime/model/Starter.ts"
import { StoredStart } from "../../runtime/model/StoredStart.ts"
import { atStartup } from "../../runtime/schedules/startup.ts"
import { entryOf, withFileLabel } from "../../runtime/watches/fileRun.ts"
import { install } from "../../runtime/watches/install.ts"
import { Taken } from "../../runtime/watches/model.ts"
import { makeWatcher } from "../../runtime/watches/watcher.ts"
import type { WatchedClient } from "./client.ts"
import { withExpectation } from "./expect.ts"
import { checkWatchName, toPlan, type WatchOptions } from "./options.ts"

/** The handler of a watch. Throws if its name or an option is invalid. */
export const watch = <Payload>(client: WatchedClient, ownName: string, options: WatchOptions<Payload>): Handler => {
  checkName("A watch's name", ownName)
  const name = client.tenant === undefined ? ownName : `${ownName}(${client.tenant})`
  checkWatchName(name)
  const [workflow, plan] = [watchPrefix + name, toPlan(options, { workflow: true, payload: true })]

  // The user's function runs in an activity, so that a change of it leaves the files under way alone.
  const Prepare = defineActivity(`${workflow}.payload`, { payload: Taken, success: StoredStart })
  const prepare = Prepare.implement((taken) =>
    Effect.map(
      requestOf<StartRequest>(options.workflow.start(options.payload(entryOf(taken)), runOptionsOf(options))),
      (request) => withFileLabel(toStoredStart(request), taken, client.name, client.tenant)
    )
  )
  const startOf = (taken: Taken) => Prepare.execute(taken, { retry: forever, priority: options.priority })

  const { handlers } = makeWatcher(workflow, () => ({ name, client, startOf }))
  const onStart = (taskList: string) =>
    Effect.flatMap(withExpectation(name, plan, options.expect), (whole) => install(name, whole, { workflow, taskList }))
  return combine(Effect.succeed([...handlers, prepare, atStartup(onStart)]))
}
