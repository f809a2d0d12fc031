// How near a run may come to the server's limits, whose defaults are in Temporal's common/dynamicconfig/constants.go. A
// replay follows markers, so a later release may change these bounds. This also runs in Temporal's sandbox.

/** Sizes are in bytes. */
export const bounds = {
  /**
   * Temporal terminates a run whose workflow task sends over 4 MiB. The margin is for what we do not count, such as
   * markers.
   */
  bytesPerTask: 3_000_000,
  /** Temporal fails every workflow task that would pass this many open activities, or signals. */
  openSteps: 2000,
  /**
   * The same limit for children, less room for our helper workflows. A child may never end, so a further child is
   * refused and does not wait.
   */
  openChildren: 1900,
  /**
   * Temporal terminates a run at 51,200 events or 50 MiB. We cancel the body at this size, which leaves room for
   * finalizers.
   */
  longHistory: { events: 40_000, bytes: 40_000_000 },
  /** At this size the run ends, whatever its body is doing. */
  fullHistory: { events: 50_000, bytes: 47_000_000 },
  /**
   * How far a large value may fill a history. Large signals are refused earlier, so that the body has room to handle
   * them.
   */
  historyWith: { signal: 32_000_000, result: 44_000_000 },
  /** The checkpoints of a run's open attempts are part of its mutable state, and Temporal terminates the run if that passes 8 MiB. */
  checkpoints: 4_000_000,
  /** The milliseconds after which a run is parked if it still lacks the signals that jobs are forwarding to it. */
  waitForForwarded: 600_000
}
