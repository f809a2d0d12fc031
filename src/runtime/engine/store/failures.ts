// The stored form of a run's latest failure. The activity and the error code are joined into one text for an index.
import { type RunFilter, takesFailure } from "../../contract/filter.ts"
import type { Failure } from "../../model/failure.ts"
import { entryName, type FailureRow } from "./Store.ts"

/** The stored text for an activity and a code. */
export const kindOf = (activity: string, code: string): string => JSON.stringify([activity, code].map(entryName))

/** The opposite of `kindOf`. A name that was shortened stays short, and `kindOf` gives the same text for it again. */
export const fromKind = (kind: string): Pick<Failure, "activity" | "code"> => {
  const [activity, code] = JSON.parse(kind) as [string, string]
  return { activity, code }
}

/** A failure as it is stored. */
export const toFailureRow = ({ activity, at, code, since }: Failure): FailureRow => ({
  kind: kindOf(activity, code),
  at,
  since
})

/** The opposite of `toFailureRow`. */
export const fromFailureRow = ({ at, kind, since }: FailureRow): Failure => ({ ...fromKind(kind), at, since })

/** Whether a filter on failures matches a failure of this kind. */
export const isKindFor = (filter: RunFilter, kind: string): boolean => {
  const { activity, code } = filter
  return takesFailure(
    { ...filter, activity: activity && entryName(activity), code: code && entryName(code) },
    fromKind(kind)
  )
}
