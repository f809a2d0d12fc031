// The ids of the runs that belong to a watch. They are stored.
import { nameProblem } from "../../internal/checks.ts"
import type { Taken } from "./model.ts"

/** The id of the user's run for a file. The file's key replaces a name that no id could hold. */
export const runIdOf = (watch: string, { at, file: { key, name } }: Pick<Taken, "at" | "file">): string =>
  `${watch}/${name.length <= 255 && nameProblem(name) === undefined ? name : key}@${new Date(at).toISOString()}`

/** The id of the run for a time by which no file has come. */
export const missedIdOf = (watch: string, expectedAt: number): string =>
  `${watch}:missed@${new Date(expectedAt).toISOString()}`
