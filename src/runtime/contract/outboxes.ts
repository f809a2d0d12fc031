// What the relays of an outbox tell their engine, so that an operator sees stuck rows without access to the app's database.
import * as Effect from "effect/Effect"
import type { StoreError } from "../model/WorkflowError.ts"

/** Counts the rows of one outbox that are stuck. */
export interface OutboxReport {
  /** The name of the outbox's table, and where the table is. */
  readonly name: string
  /** When the rows were counted. */
  readonly at: number
  /** How many rows the engine has refused, how many need a key that no relay has, and how many wait behind either. */
  readonly refused: number
  readonly unreadable: number
  readonly held: number
}

/** A count in a report stops at this number. */
export const mostReported = 1000

/** The latest report of each outbox. */
export interface OutboxReports {
  readonly save: (report: OutboxReport) => Effect.Effect<void, StoreError>
  readonly list: () => Effect.Effect<ReadonlyArray<OutboxReport>, StoreError>
}

/** Outbox reports in memory. No other process sees them. */
export const reportsInMemory = (): OutboxReports => {
  const reports = new Map<string, OutboxReport>()
  return {
    save: (report) => Effect.sync(() => void reports.set(report.name, report)),
    list: () => Effect.sync(() => [...reports.values()])
  }
}
