// The ids of the runs that belong to a watch. They are stored.
import { nameProblem } from "../../internal/checks.ts"
import type { RunSummary } from "../contract/views.ts"
import { fileRunOf, watchPrefix } from "../model/ownRuns.ts"
import type { Taken } from "./model.ts"

/** Temporal on PostgreSQL or MySQL holds ids of this many characters. */
const longestId = 255

/** Whether a file's name would make the ids of its runs too long for some engine. */
export const isLongName = (watch: string, name: string): boolean =>
  `${watchPrefix}${watch}/${name}@${new Date(0).toISOString()}`.length > longestId

/** The id of the user's run for a file. The file's key replaces a name that no id could hold. */
export const runIdOf = (watch: string, { at, file: { hasLongName, key, name } }: Pick<Taken, "at" | "file">): string =>
  `${watch}/${!hasLongName && name.length <= 255 && nameProblem(name) === undefined ? name : key}@${new Date(at).toISOString()}`

/**
 * The name of the file that a run puts away for a watch, as its id has it. A watch's name may have a slash in it, but a
 * file's name has none.
 */
export const fileNameIn = (watch: string, run: RunSummary): string | undefined => {
  const [, owner, name] = /^(.*)\/([^/]*)@[^@/]*$/s.exec(fileRunOf(run) ?? "") ?? []
  return owner === watch ? name : undefined
}

/** The id of the run for a time by which no file has come. */
export const missedIdOf = (watch: string, expectedAt: number): string =>
  `${watch}:missed@${new Date(expectedAt).toISOString()}`
