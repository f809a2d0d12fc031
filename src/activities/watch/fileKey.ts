import { toKey } from "../../runtime/watches/memory.ts"
import type { Entry } from "../transfer/list.ts"
import { versionOf } from "../transfer/Volume.ts"

/** The key by which a watch remembers one version of a file. */
export const fileKeyOf = (file: Entry): string => toKey(`${versionOf(file)} ${file.name}`)
