// The signals of a watch's own run, and what each does to its state.
import * as Schema from "effect/Schema"
import * as Signal from "../Signal.ts"
import { replanned } from "./expected.ts"
import { Plan, type State } from "./model.ts"

/** A new version of the options. The latest version wins. */
export const Planned = Signal.make("Planned", Plan)

/** Pauses the watch, or lets it go on. */
export const Paused = Signal.make("Paused", Schema.Boolean)

/** A file that has been put away: when it was taken, and its keys. */
export const GoneFile = Schema.Struct({ at: Schema.Finite, key: Schema.String })

/** Makes the watch forget a file. */
export const Gone = Signal.make("Gone", GoneFile)

/** A signal that ends a wait or a look. */
export type Order = Signal.Received<typeof Planned | typeof Paused>

/** The state after an order. */
export const ordered = (state: State, order: Order): State =>
  order.signal === "Planned" ? replanned(state, order.value) : { ...state, paused: order.value }
