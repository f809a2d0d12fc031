// Decides whether a marker belongs to the file beside it, or is left from an earlier file of that name. A file's time
// may come from the sender's clock and a marker's from the server's, so the watch trusts its own earlier listings over
// those times.
import { toKey } from "../../runtime/watches/memory.ts"
import type { Plan } from "../../runtime/watches/model.ts"
import type { Entry } from "../transfer/list.ts"
import { namedAfter, namesFrom, stemOf } from "../transfer/names.ts"
import { fileKeyOf } from "./fileKey.ts"

/** Whether a file has its own marker. */
export interface Marking {
  readonly isMarked: boolean
  /** Set if there is a marker, and it is an earlier file's. */
  readonly isStale: boolean
  /** The keys of the marker, and of its use for a file of this name. They are forgotten when the marker is removed. */
  readonly usedKeys?: string
  /** The name of the marker, if that has another letter case than the pattern gives. */
  readonly markerName?: string
}

/** The markers of one listing. */
export class Markers {
  /** The keys to remember from now on. */
  readonly newKeys: Array<string>
  /** The keys that are about the files in this listing, and so are still needed. */
  readonly listedKeys = new Set<string>()
  readonly #pattern: string | undefined
  readonly #byName: ReadonlyMap<string, Entry>
  readonly #byLowerCase: ReadonlyMap<string, ReadonlyArray<Entry>>
  readonly #known: ReadonlySet<string>

  constructor({ ignoreCase, marker: pattern }: Plan, files: ReadonlyArray<Entry>, known: ReadonlySet<string>) {
    const names = pattern === undefined ? undefined : new RegExp(namesFrom(pattern), ignoreCase ? "si" : "s")
    const markers = files.filter(({ name }) => names?.test(name))
    this.#pattern = pattern
    this.#byName = new Map(markers.map((marker) => [marker.name, marker]))
    this.#byLowerCase = Map.groupBy(ignoreCase ? markers : [], ({ name }) => name.toLowerCase())
    this.#known = known
    this.newKeys = markers.map(fileKeyOf).filter((key) => !known.has(key))
  }

  isMarker({ name }: Entry): boolean {
    return this.#byName.has(name)
  }

  /** The file's own part of the name keeps its case, because `a.csv` and `A.CSV` may both be in the folder. */
  #markerOf({ name }: Entry, pattern: string): Entry | undefined {
    const [exact, ownPart] = [namedAfter(pattern, name), pattern.includes("{name}") ? name : stemOf(name)]
    const start = pattern.indexOf("{")
    const inOtherCase = this.#byLowerCase.get(exact.toLowerCase())
    return this.#byName.get(exact) ?? inOtherCase?.find((marker) => marker.name.startsWith(ownPart, start))
  }

  markingOf(file: Entry, fileKey: string): Marking {
    const marker = this.#pattern === undefined ? undefined : this.#markerOf(file, this.#pattern)
    if (marker === undefined) return { isMarked: this.#pattern === undefined, isStale: false }
    const markerKey = fileKeyOf(marker)
    const [usedKey, pairKey] = [toKey(`${markerKey} ${file.name}`), toKey(`${markerKey}/${fileKey}`)]
    this.listedKeys.add(usedKey).add(pairKey)
    const verdict = (isMarked: boolean): Marking => ({
      isMarked,
      isStale: !isMarked,
      usedKeys: usedKey + markerKey,
      ...(marker.name !== namedAfter(this.#pattern!, file.name) && { markerName: marker.name })
    })
    // SFTP has whole seconds, so a marker that is rewritten within one second looks the same as the used marker.
    if (marker.modifiedAt === file.modifiedAt && marker.modifiedAt > 0) return verdict(true)
    if (this.#known.has(usedKey)) return verdict(false)
    if (marker.modifiedAt >= file.modifiedAt) return verdict(true)
    // A marker that seems older than its file counts if it first appeared beside this version, and the next scan finds
    // both unchanged.
    if (this.#known.has(markerKey)) return verdict(this.#known.has(pairKey))
    this.newKeys.push(pairKey)
    return { isMarked: false, isStale: false }
  }
}
