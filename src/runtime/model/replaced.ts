// A run gives up its id when a restart takes that id. The replaced run's new id is stored.
import type { IfExists } from "./history.ts"

interface Run {
  readonly id: string
  readonly key: string
}

/** Whether a start may replace an ended run. */
export const mayRestart = (ifExists: IfExists): boolean =>
  ifExists === "restartIfFailed" || ifExists === "restartIfEnded"

/** Whether a start replaces a run that has ended with a status. */
export const restartsAfter = (ifExists: IfExists, status: string): boolean =>
  status === "succeeded" ? ifExists === "restartIfEnded" : mayRestart(ifExists)

/** The id of a run once a restart has replaced it. */
export const replacedId = ({ id, key }: Run): string => `${id}~${key}`

/** Whether a restart has replaced a run. */
export const isReplaced = ({ id, key }: Run): boolean => id.endsWith(`~${key}`)
