import type { Handler } from "../model/handler.ts"
import { builtInTicker } from "../schedules/ticker.ts"
import { builtInWatcher } from "../watches/created.ts"

/** The handlers that every worker has: those of the schedules and the watches that are created at run time. */
export const builtInHandlers: ReadonlyArray<Handler> = [...builtInTicker.handlers, ...builtInWatcher.handlers]
