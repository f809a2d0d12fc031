// Checked by tsc, and never run. Each check fails while one of the common changes in CONTRIBUTING.md is half done.
import { expectTypeOf } from "vitest"
import type * as Rest from "../../src/activities/rest/definitions.ts"
import type { Operation } from "../../src/activities/sftp/definitions.ts"
import type { Remote } from "../../src/activities/sftp/remote.ts"
import type { Sftp } from "../../src/activities/sftp/Sftp.ts"
import type { toRemote } from "../../src/activities/sftp/ssh/sshRemote.ts"
import type { RunRow, TaskRow } from "../../src/runtime/engine/store/Store.ts"
import type { CallOptions, mergeOptions, Settings } from "../../src/runtime/model/definition.ts"
import type { Event, EventOf } from "../../src/runtime/model/history.ts"
import type { TaskSpec } from "../../src/runtime/model/messages.ts"
import type { After } from "../../src/stores/sql/Format.ts"
import type { FormatsMatchTables } from "../../src/stores/sql/formats.ts"
import type { format1 } from "../../src/stores/sql/releasedFormats.ts"
import type { toRun, toTask } from "../../src/stores/sql/rows.ts"
import type * as Tables from "../../src/stores/sql/tables.ts"
import type { MemoryRemote } from "../../src/testing/MemoryRemote.ts"

/** Compiles only if each of `Names` is among `Known`. The error shows the name that is missing. */
type Among<Names extends Known, Known> = Names

/** The tags are stored, so none may change. A new event is handled in Steps.ts, Replay.ts, narrate.ts and timeline.ts. */
type HandledEvent =
  | `Run${"Started" | "Ended"}`
  | `Activity${"Scheduled" | "Succeeded" | "Failed" | "CancelRequested" | "Cancelled" | "Reopened"}`
  | `Attempt${"Failed" | "HandedOver"}`
  | `Timer${"Started" | "Fired" | "Cancelled"}`
  | `Child${"Requested" | "Started" | "Refused" | "CancelRequested" | "Ended" | "Reopened"}`
  | `Signal${"Requested" | "Sent" | "Received"}`
  | "BackoffSkipped"
  | "SignalsAwaited"
  | "RequestAnswered"
  | "Patched"
  | "CancelRequested"
  | "Resumed"
  | "ContinuedAsNew"

export type EventsAreHandled = [Among<Event["_tag"], HandledEvent>, Among<HandledEvent, Event["_tag"]>]

// A call option is merged, resolved and recorded. It then reaches the worker, unless only the run or the queue needs it.
type Scheduled = EventOf<"ActivityScheduled">
type NotForWorker = "retry" | "taskList" | "priority" | "fairness"

expectTypeOf<ReturnType<typeof mergeOptions>>().toEqualTypeOf<Required<CallOptions>>()
export type OptionsAreResolved = Among<keyof CallOptions, keyof Settings>
export type SettingsAreRecorded = Among<keyof Settings, keyof Scheduled | "retry">
export type SettingsReachTheWorker = Among<keyof Settings, keyof TaskSpec | NotForWorker>

// Each field of a row is read from its record, even an optional field.
expectTypeOf<ReturnType<typeof toTask>>().toEqualTypeOf<Required<TaskRow>>()
expectTypeOf<ReturnType<typeof toRun>>().toEqualTypeOf<Required<RunRow>>()

// The formats create exactly the columns that tables.ts declares, with the same SQL types.
type Created = FormatsMatchTables[0]
type Declared = typeof Tables.all
type SqlTypeOf<Column> = Column extends { readonly type: infer Type }
  ? Type
  : Column extends `${infer Type extends "text" | "integer"} ${string}`
    ? Type
    : Column extends `double precision${string}`
      ? "double precision"
      : Column
type ColumnsOf<All> = {
  [Table in keyof All]: {
    [Name in keyof All[Table]]: `${Table & string}.${Name & string} ${SqlTypeOf<All[Table][Name]> & string}`
  }[keyof All[Table]]
}[keyof All]

export type ColumnsAreMigrated = Among<ColumnsOf<Declared>, ColumnsOf<Created>>
export type ColumnsAreDeclared = Among<ColumnsOf<Created>, ColumnsOf<Declared>>

// A new column of an existing table has a value for the rows that are stored already.
type NewColumns = After<typeof format1>["columns"]
void ({ tasks: { weight: "integer" } } satisfies NewColumns)
void ({ tasks: { weight: "integer NOT NULL DEFAULT 0" } } satisfies NewColumns)
// @ts-expect-error The column allows no null and has no default.
void ({ tasks: { weight: "integer NOT NULL" } } satisfies NewColumns)

// An SFTP operation has a method, and the real server and the fake answer each request.
export type OperationsHaveMethods = Among<Operation, keyof Sftp>
expectTypeOf<ReturnType<typeof toRemote>>().toExtend<Remote>()
expectTypeOf<MemoryRemote>().toExtend<Remote>()

// Each REST operation has a definition.
expectTypeOf<ReturnType<typeof Rest.definitionsOf>>().toEqualTypeOf<Rest.Definitions>()
