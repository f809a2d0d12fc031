// Why a run is in quarantine.
import type { Finding } from "./Finding.ts"

/** The reason for parking a run whose activity kills its workers. */
export const activityKills = (activity: string, losses: number): string =>
  `Activity "${activity}" seems to kill or hang its worker: ${losses} died in a row while they ran it.`

/** The reason for parking a run whose body kills its workers. */
export const bodyKills = (losses: number): string =>
  `The workflow's body seems to kill or hang its worker: ${losses} died in a row before the run made progress.`

/** The finding for a run whose activity or body kills its workers. */
export const poisonRun = (reason: string): Finding => ({
  cause: "POISON_RUN",
  evidence: reason,
  fix: "Look for a process.exit, an endless loop or too much memory. Deploy a fix and release the run with Runs.retryNow (pulse retry-now), or terminate it."
})
