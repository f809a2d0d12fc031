// Also runs in Temporal's sandbox. How near a run may come to the server's limits, whose defaults are in its
// common/dynamicconfig/constants.go. A replay follows markers, so a later release may change these.

/** Sizes are in bytes. */
export const bounds = {
  /** Temporal terminates a run whose workflow task sends over 4 MiB. The rest is for what is not counted, such as markers. */
  bytesPerTask: 3_000_000,
  /** Temporal fails every workflow task that would pass this many open activities, or signals. */
  openSteps: 2000,
  /** The same limit, less room for our own children. A child may never end, so one beyond it is refused and does not wait. */
  openChildren: 1900,
  /** Temporal terminates a run at 51,200 events or 50 MiB. Its body is cancelled here, which leaves room for finalizers. */
  longHistory: { events: 40_000, bytes: 40_000_000 },
  /** Here the run ends, whatever its body is doing. */
  fullHistory: { events: 50_000, bytes: 47_000_000 },
  /** How far a large value may fill a history. Signals stop early, so that the body can catch up with them. */
  historyWith: { signal: 32_000_000, result: 44_000_000 },
  /** The checkpoints of a run's open attempts are part of its mutable state, and Temporal terminates the run if that passes 8 MiB. */
  checkpoints: 4_000_000,
  /** The milliseconds after which a run is parked if it still lacks the signals that jobs pass on to it. */
  waitForForwarded: 600_000
}
