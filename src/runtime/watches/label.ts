// A label says which version of a file a run is for, because labels reach the run's children and every attempt.
import { shortHash } from "../../internal/ids.ts"
import type { Labels } from "../model/labels.ts"
import { fileLabel } from "../model/watches.ts"
import type { Taken } from "./model.ts"

/** The version of a file that a watch took `at` some time, and the folder that the file goes to if its run fails. */
export interface WatchedFile {
  readonly size: number
  readonly modifiedAt: number
  readonly etag?: string
  readonly at: number
  readonly failureFolder: string | undefined
}

/** A path on the server of a client, or of one of its tenants. */
export interface Whereabouts {
  readonly client: string
  readonly tenant: string | undefined
  readonly path: string
}

/** The longest failure folder that fits into a label's 500 characters, beside the other fields. */
export const longestFailureFolder = 400

/** Only an object has an ETag. A bucket has no home folder, so there a leading slash makes no difference. */
const hashOf = ({ client, path, tenant }: Whereabouts, etag: string | undefined): string => {
  const [isAbsolute, parts] = [etag !== undefined || path.startsWith("/"), path.split("/")]
  return shortHash(JSON.stringify([client, tenant, isAbsolute, parts.filter((part) => !/^\.?$/.test(part))]))
}

/** What a run has to know of the file that it is for. */
export const toWatchedFile = ({ at, file: { etag, modifiedAt, size }, plan: { onFailure } }: Taken): WatchedFile => ({
  size,
  modifiedAt,
  ...(etag !== undefined && { etag }),
  at,
  failureFolder: typeof onFailure === "object" ? onFailure.moveTo : undefined
})

/** The labels of a file's run. */
export const labelsFor = (taken: Taken, where: Whereabouts): Labels => {
  const { at, etag, failureFolder = "", modifiedAt, size } = toWatchedFile(taken)
  const content = etag === undefined ? size : `${size}#${etag}`
  return { [fileLabel]: `${hashOf(where, etag)} ${content} ${modifiedAt} ${at} ${failureFolder}`.trimEnd() }
}

/** The file that a run with these labels is for, if that is the file at the given path. */
export const watchedFileOf = (labels: Labels | undefined, where: Whereabouts): WatchedFile | undefined => {
  const [hash, content = "", modifiedAt, at, ...folder] = labels?.[fileLabel]?.split(" ") ?? []
  if (hash === undefined) return undefined
  const [size, etag] = content.split("#")
  if (hash !== hashOf(where, etag)) return undefined
  return {
    size: Number(size),
    ...(etag !== undefined && { etag }),
    modifiedAt: Number(modifiedAt),
    at: Number(at),
    failureFolder: folder.join(" ") || undefined
  }
}
