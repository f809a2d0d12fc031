// What a watch stores. Add optional keys, and change none.
import * as Schema from "effect/Schema"
import { JobSettings } from "../model/job.ts"
import { StoredStart } from "../model/StoredStart.ts"

const flag = Schema.optionalKey(Schema.Boolean)

/** What becomes of a file once its run has ended. */
export const Action = Schema.Union([Schema.Literal("remove"), Schema.Struct({ moveTo: Schema.String })])

/**
 * The times by which a file is expected, counted from the time `from`. `otherwise` is a template: see `fromTemplate`.
 */
export const Expectation = Schema.Struct({
  cron: Schema.String,
  timeZone: Schema.String,
  from: Schema.Finite,
  otherwise: StoredStart
})
export type Expectation = typeof Expectation.Type

/** What a watch that is created at run time has in place of code: its client's settings, and a template of its starts. */
export const Created = Schema.Struct({
  name: Schema.String,
  client: Schema.String,
  tenant: Schema.optionalKey(Schema.String),
  call: JobSettings,
  callTaskList: Schema.optionalKey(Schema.String),
  start: StoredStart
})
export type Created = typeof Created.Type

/** A watch's options. Durations are in milliseconds. */
export const Plan = Schema.Struct({
  path: Schema.String,
  movedFrom: Schema.optionalKey(Schema.String),
  pattern: Schema.String,
  every: Schema.Finite,
  stableFor: Schema.Finite,
  marker: Schema.optionalKey(Schema.String),
  onSuccess: Schema.optionalKey(Action),
  onFailure: Schema.optionalKey(Action),
  ignoreCase: flag,
  inOrder: Schema.optionalKey(Schema.Literals(["name", "modifiedAt"])),
  expect: Schema.optionalKey(Expectation),
  created: Schema.optionalKey(Created)
})
export type Plan = typeof Plan.Type

/**
 * The keys of the files that were first seen, or taken, at one time. All keys have the same length, and are joined into
 * one text.
 */
export const Group = Schema.Struct({ at: Schema.Finite, keys: Schema.String })
export type Group = typeof Group.Type

/** A watched folder. Only a watch that is created at run time names its client and tenant, as `server`. */
export const Folder = Schema.Struct({ path: Schema.String, server: Schema.optionalKey(Schema.String) })
export type Folder = typeof Folder.Type

/** What a watch knows of its folder. */
export const Memory = Schema.Struct({
  /** The folder of the last scan. */
  folder: Schema.optionalKey(Folder),
  /** Set while the watch has `inOrder`, once no run is left that began without it. */
  isInOrder: flag,
  /** The files that are not ready yet. */
  seen: Schema.Array(Group),
  /** The files that have had their run, and what `markers.ts` keeps. */
  taken: Schema.Array(Group),
  /** The keys that have left `taken` because a listing lacked their files, grouped by when the absence began. */
  absent: Schema.optionalKey(Schema.Array(Group)),
  /** Set if the server states no times, so that tomorrow's file may have the key of today's. */
  hasNoTimes: Schema.optionalKey(Schema.Boolean)
})
export type Memory = typeof Memory.Type

/** A file that is ready. Its key stands for its name, size and time. */
export const ReadyFile = Schema.Struct({
  name: Schema.String,
  size: Schema.Finite,
  modifiedAt: Schema.Finite,
  /** Only an object in a bucket has an ETag. */
  etag: Schema.optionalKey(Schema.String),
  key: Schema.String,
  /** The keys that stand for the file's marker, and for the use of that marker. */
  markerKey: Schema.optionalKey(Schema.String),
  /** The name of the file's marker, if its letter case differs from the name that the plan gives. */
  markerName: Schema.optionalKey(Schema.String),
  sharesMarker: flag,
  /** Set if its name would make the id of its run too long. */
  hasLongName: flag
})
export type ReadyFile = typeof ReadyFile.Type

/**
 * A file that has had no run yet. The file waits for its marker, for its size and time to stay the same, or for an
 * earlier file. With `unorderedRun` it is that earlier file itself, whose run began before the watch got `inOrder`.
 */
export const WaitingFile = Schema.Struct({
  name: Schema.String,
  waitsFor: Schema.Literals(["marker", "stability", "earlierFile", "unorderedRun"])
})
export type WaitingFile = typeof WaitingFile.Type

/** The files that a look has left in the folder. Each part has a count and the first few files, and is absent if it has none. */
export const Left = Schema.Struct({
  waiting: Schema.optionalKey(Schema.Struct({ count: Schema.Int, first: Schema.Array(WaitingFile) })),
  /** The files that miss the pattern only by their letter case. */
  wrongCase: Schema.optionalKey(Schema.Struct({ count: Schema.Int, first: Schema.Array(Schema.String) })),
  /** The name of the file that is not ready, and keeps ready files waiting. */
  heldBy: Schema.optionalKey(Schema.String)
})
export type Left = typeof Left.Type

/** One look at the folder, which begins no earlier than `now`. Format 2 did not name the `watch`. */
export const Scan = Schema.Struct({
  plan: Plan,
  memory: Memory,
  now: Schema.Finite,
  watch: Schema.optionalKey(Schema.String)
})
export type Scan = typeof Scan.Type

/** The result of a look. `memory` lacks the files that are gone, new or ready. */
export const Scanned = Schema.Struct({
  memory: Memory,
  newKeys: Schema.String,
  /** The keys that say which markers have come, and beside which files. */
  markerKeys: Schema.optionalKey(Schema.String),
  ready: Schema.Array(ReadyFile),
  hasMore: Schema.Boolean,
  left: Schema.optionalKey(Left)
})
export type Scanned = typeof Scanned.Type

/** The payload of the built-in run for one file. */
export const Taken = Schema.Struct({ plan: Plan, file: ReadyFile, at: Schema.Finite })
export type Taken = typeof Taken.Type

/** Moves or removes a file whose run has ended. */
export const PutAway = Schema.Struct({ ...Taken.fields, action: Action })
export type PutAway = typeof PutAway.Type

/** Whether the watch has taken a file out of its folder, and where to. */
export const WasPutAway = Schema.Struct({
  isGone: Schema.Boolean,
  isMarkerGone: Schema.optionalKey(Schema.Boolean),
  movedTo: Schema.optionalKey(Schema.String)
})
export type WasPutAway = typeof WasPutAway.Type

/**
 * The payload of a watch's own run. The run starts a run for each file in `ready`. Those files were taken at the time
 * `at`.
 */
export const State = Schema.Struct({
  plan: Plan,
  memory: Memory,
  ready: Schema.Array(ReadyFile),
  at: Schema.Finite,
  nextScanAt: Schema.Finite,
  paused: flag,
  /** In the memory of a removed watch: the key of the run whose last state this is. That run may then be purged. */
  endedRun: Schema.optionalKey(Schema.String),
  left: Schema.optionalKey(Left),
  /** Since when `left.heldBy` has been the same file. */
  heldSince: Schema.optionalKey(Schema.Finite),
  /** Until this time, a missed expected time waits for a file that is not stable yet. */
  graceUntil: Schema.optionalKey(Schema.Finite),
  /**
   * The expected times up to `since` are settled. `arrivals` has one arrival time for each later period in which a file
   * came.
   */
  expected: Schema.optionalKey(Schema.Struct({ since: Schema.Finite, arrivals: Schema.Array(Schema.Finite) }))
})
export type State = typeof State.Type
