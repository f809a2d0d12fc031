// What a watch stores. Add optional keys, and change none.
import * as Schema from "effect/Schema"
import { hasPlace, NamePattern } from "../transfer/names.ts"
import { Path } from "../transfer/Volume.ts"

const Marker = NamePattern.check(
  Schema.makeFilter(
    (marker) =>
      (hasPlace(marker) && !marker.includes("/")) || 'Expected the name of a file beside it, such as "{name}.done"'
  )
)

const Action = Schema.Union([Schema.Literal("remove"), Schema.Struct({ moveTo: Path })])

/** A watch's options. Durations are in milliseconds. */
export const Plan = Schema.Struct({
  path: Path,
  pattern: Schema.String,
  every: Schema.Finite,
  stableFor: Schema.Finite,
  marker: Schema.optionalKey(Marker),
  onSuccess: Schema.optionalKey(Action),
  onFailure: Schema.optionalKey(Action)
})
export type Plan = typeof Plan.Type

/** The keys of the files that were first seen, or taken, at one time. They have one length, and are joined. */
export const Group = Schema.Struct({ at: Schema.Finite, keys: Schema.String })
export type Group = typeof Group.Type

/** What a watch knows of its folder. */
export const Memory = Schema.Struct({
  /** The files that are not ready yet. */
  seen: Schema.Array(Group),
  /** The files that have had their run, and what `markers.ts` keeps. */
  taken: Schema.Array(Group),
  /** The keys that have left `taken` because a listing lacked their files, by when that began. */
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
  key: Schema.String,
  /** The keys of its marker, and of the use of that. */
  markerKey: Schema.optionalKey(Schema.String),
  sharesMarker: Schema.optionalKey(Schema.Boolean)
})
export type ReadyFile = typeof ReadyFile.Type

/** One look at the folder, which begins no earlier than `now`. Format 2 did not name the `watch`. */
export const Scan = Schema.Struct({
  plan: Plan,
  memory: Memory,
  now: Schema.Finite,
  watch: Schema.optionalKey(Schema.String)
})
export type Scan = typeof Scan.Type

/** What that has found. `memory` is without the files that are gone, new or ready. */
export const Scanned = Schema.Struct({
  memory: Memory,
  newKeys: Schema.String,
  /** The keys that say which markers have come, and beside which files. */
  markerKeys: Schema.optionalKey(Schema.String),
  ready: Schema.Array(ReadyFile),
  hasMore: Schema.Boolean
})
export type Scanned = typeof Scanned.Type

/** The payload of the run that sees one file through. */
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

/** The payload of a watch's own run. It starts the runs of `ready`, which were taken `at` that time. */
export const State = Schema.Struct({
  plan: Plan,
  memory: Memory,
  ready: Schema.Array(ReadyFile),
  at: Schema.Finite,
  nextScanAt: Schema.Finite
})
export type State = typeof State.Type
