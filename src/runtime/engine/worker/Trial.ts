import * as Effect from "effect/Effect"
import type { Services } from "../client/services.ts"
import { Fibers } from "./Fibers.ts"
import { Lease } from "./Lease.ts"
import { type Parts } from "./parts.ts"
import type { StoredRun } from "./StoredRun.ts"
import { Trials } from "./Trials.ts"

/** The services that it needs. */
export const trialNeeds = { fibers: Fibers.Service, lease: Lease.Service, trials: Trials.Service }

/** One suspect run's turn in its worker's `Trials`. */
export class Trial {
  isOn = false
  readonly #parts: Parts<typeof trialNeeds>
  readonly #run: StoredRun

  constructor(parts: Parts<typeof trialNeeds>, run: StoredRun) {
    this.#parts = parts
    this.#run = run
  }

  /** Waits for the turn, stores that the run is on trial, and says whether this worker still owns it. */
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
