// A watch that is created at run time has no code of its own. Its plan says how to call its client, and what to start.
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { toJobSettings } from "../contract/requests.ts"
import { settingsOf } from "../decider/jobCode.ts"
import type { BuiltInError } from "../decider/outcome.ts"
import { checkActivity, Executor } from "../model/activity.ts"
import { watchWorkflow } from "../model/builtIn.ts"
import type { ActivityDefinition, CallOptions, Settings } from "../model/definition.ts"
import { SftpError } from "../model/ServiceErrors.ts"
import type { WatchedClient } from "./client.ts"
import { entryOf, type WatchParts, withFileLabel } from "./fileRun.ts"
import { type Created, type Plan, PutAway, Scan, Scanned, WasPutAway } from "./model.ts"
import { fromTemplate } from "./template.ts"
import { makeWatcher, type Watcher } from "./watcher.ts"

/**
 * Makes the part of a plan that stands for a client. The client's settings are read from a call that is never carried
 * out.
 */
export const toStoredClient = ({
  activities,
  name,
  tenant
}: WatchedClient): Effect.Effect<Omit<Created, "name" | "start">> =>
  Effect.suspend(() => {
    let settings: Settings
    const noting = Executor.of({ execute: (_, __, given) => Effect.sync(() => (settings = given)) })
    const call = Effect.provideService(activities.scan.execute({} as Scan, {}), Executor, noting)
    return Effect.map(Effect.orDie(call), () => ({
      client: name,
      ...(tenant !== undefined && { tenant }),
      call: toJobSettings({ ...settings, retry: undefined }),
      ...(settings.taskList !== undefined && { callTaskList: settings.taskList })
    }))
  })

const shared = { tenant: Schema.optionalKey(Schema.String) }
const scan = checkActivity("scan", { payload: { ...Scan.fields, ...shared }, success: Scanned, error: SftpError })
const putAway = checkActivity("putAway", {
  payload: { ...PutAway.fields, ...shared },
  success: WasPutAway,
  error: SftpError
})

/** Calls one of a stored client's activities. */
const callOf = <Success>({ call, callTaskList, client, tenant }: Created, definition: ActivityDefinition) => ({
  execute: (payload: object, { atMostOnce = false, fairness, priority, retry }: CallOptions) =>
    Executor.use((executor) =>
      executor.execute(
        { ...definition, name: `${client}/${definition.name}` },
        tenant === undefined ? payload : { ...payload, tenant },
        { ...settingsOf(call), taskList: callTaskList, atMostOnce, fairness, priority, retry }
      )
    ) as Effect.Effect<Success, BuiltInError, Executor>
})

const partsOf = (plan: Plan): WatchParts => {
  const created = plan.created!
  const { client, name, start, tenant } = created
  const activities = {
    scan: callOf<Scanned>(created, scan.definition),
    putAway: callOf<WasPutAway>(created, putAway.definition)
  }
  return {
    name,
    client: { name: client, activities },
    startOf: (taken) => {
      const values = { ...entryOf(taken), ...(tenant !== undefined && { tenant }) }
      return Effect.succeed(withFileLabel(fromTemplate(start, values), taken, client, tenant))
    }
  }
}

/** The watcher of the watches that are created at run time. Every worker has it. */
export const builtInWatcher: Watcher = makeWatcher(watchWorkflow, partsOf)
