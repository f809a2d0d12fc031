import { counted } from "../../internal/text.ts"

/** What a purge has done with the runs that were old enough. */
export interface Purge {
  readonly purged: number
  readonly kept: number
}

/** Describes the result of a purge in words. */
export const describePurge = ({ kept, purged }: Purge): string =>
  `Purged ${counted(purged, "run")}.` +
  (kept === 0
    ? ""
    : ` Kept back ${counted(kept, "run")}: a run stays while its definition's retention lasts, while it holds a line, and while a resume of its parent needs it.`)
