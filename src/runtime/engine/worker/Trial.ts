import * as Effect from "effect/Effect"
import type { Services } from "../client/services.ts"
import { Fibers } from "./Fibers.ts"
import { Lease } from "./Lease.ts"
import type { StoredRun } from "./StoredRun.ts"
import { Trials } from "./Trials.ts"

const needs = Effect.all({ fibers: Fibers.Service, lease: Lease.Service, trials: Trials.Service })

/** The trial of one suspect run. `Trials` explains what a trial is. */
export class Trial {
  static readonly maker = Effect.map(needs, (parts) => (run: StoredRun) => new Trial(parts, run))
  isOn = false
  readonly #parts: Effect.Success<typeof needs>
  readonly #run: StoredRun

  constructor(parts: Effect.Success<typeof needs>, run: StoredRun) {
    this.#parts = parts
    this.#run = run
  }

  /**
   * Waits until no other run is on trial, and stores that this run is. Returns whether this worker still owns the run.
   */
  begin(): Effect.Effect<boolean, never, Services> {
    const { lease, trials } = this.#parts
    return Effect.flatMap(trials.begin(this.#run.row.id), () => {
      this.isOn = true
      // Other suspects wait meanwhile, so the two writes share a commit.
      const counted = this.#run.write({ takeovers: this.#run.takeovers + 1 })
      return Effect.zipWith(lease.announce(), counted, (_, accepted) => accepted, { concurrent: true })
    })
  }

  end(): void {
    if (this.isOn) this.#parts.fibers.fork(this.#parts.trials.end())
    this.isOn = false
  }
}
