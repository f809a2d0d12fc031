// A run's latest failure as a store keeps it. Its activity and its code make one text, for an index to hold.
import type { RunFilter } from "../../contract/filter.ts"
import type { Failure } from "../../model/failure.ts"
import { entryName, type FailureRow } from "./Store.ts"

/** The stored text for an activity and a code. */
export const kindOf = (activity: string, code: string): string => JSON.stringify([activity, code].map(entryName))

/** The opposite of `kindOf`. A very long name stays cut short, and gives the same text again. */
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

/** Whether a filter's activity and code are those of a kind. */
export const isKindFor = ({ activity, code }: RunFilter, kind: string): boolean => {
  const own = fromKind(kind)
  return kindOf(activity ?? own.activity, code ?? own.code) === kind
}
