import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Remote } from "../activities/sftp/remote.ts"
import { fileExists } from "../activities/transfer/move.ts"
import { FileError, type FileInfo, noSuchFile, type OpenFile, type OpenMode } from "../activities/transfer/Volume.ts"

/** A file, or a folder if it has no `bytes`. */
interface Node {
  bytes?: Uint8Array
  modifiedAt: number
}

/** Relative paths start at the root. */
const normalise = (path: string): string => {
  const segments: Array<string> = []
  for (const segment of path.split("/")) {
    if (segment === "..") segments.pop()
    else if (segment !== "" && segment !== ".") segments.push(segment)
  }
  return `/${segments.join("/")}`
}

const parentOf = (path: string): string => normalise(`${path}/..`)

const toInfo = ({ bytes, modifiedAt }: Node): FileInfo => ({
  type: bytes ? "file" : "directory",
  size: bytes?.length ?? 0,
  modifiedAt
})

const refuse = (code: string, path: string, problem: string): FileError =>
  new FileError({ category: "CLIENT_ERROR", code, path, message: `${JSON.stringify(path)} ${problem}.` })

const toOpenFile = (node: Node): OpenFile => ({
  read: (into, position) =>
    Effect.sync(() => {
      const bytes = node.bytes!.subarray(position, position + into.length)
      into.set(bytes)
      return bytes.length
    }),
  write: (bytes, position) =>
    Effect.map(Clock.currentTimeMillis, (now) => {
      const grown = new Uint8Array(Math.max(node.bytes!.length, position + bytes.length))
      grown.set(node.bytes!)
      grown.set(bytes, position)
      Object.assign(node, { bytes: grown, modifiedAt: now })
    }),
  finish: (_, whole) => (whole ? toOpenFile(node).write(whole, 0) : Effect.void),
  close: Effect.void
})

/** An SFTP server's files, in memory. */
export class MemoryRemote implements Remote {
  readonly isRemote = true
  readonly replacesAnything = false
  readonly disconnect = Effect.void
  readonly requestSize = 1024 * 1024
  readonly window = 1
  readonly #nodes = new Map<string, Node>([["/", { modifiedAt: 0 }]])

  /** Every file by its path. */
  get files(): Array<readonly [string, Uint8Array]> {
    return [...this.#nodes].flatMap(([path, { bytes }]) => (bytes ? [[path, bytes] as const] : []))
  }

  get(path: string): Uint8Array | undefined {
    return this.#nodes.get(normalise(path))?.bytes
  }

  /** Makes a file, or a folder if there are no bytes, with all folders above it. */
  put(given: string, bytes: Uint8Array | undefined, modifiedAt: number): void {
    const path = normalise(given)
    if (bytes === undefined && this.#nodes.has(path)) return
    this.put(parentOf(path), undefined, modifiedAt)
    this.#nodes.set(path, { modifiedAt, ...(bytes && { bytes }) })
  }

  readonly stat: Remote["stat"] = (path) =>
    Effect.sync(() => {
      const node = this.#nodes.get(normalise(path))
      return node && toInfo(node)
    })

  readonly open = (path: string, mode: OpenMode): Effect.Effect<OpenFile, FileError> =>
    Effect.flatMap(Clock.currentTimeMillis, (now) => {
      const node = this.#nodes.get(normalise(path))
      if (node !== undefined && node.bytes === undefined) return refuse("NOT_A_FILE", path, "is a folder")
      if (mode === "read" || mode === "resume") return node ? Effect.succeed(toOpenFile(node)) : noSuchFile(path)
      if (mode === "create" && node !== undefined) return fileExists(path)
      if (!this.#nodes.has(parentOf(path))) return noSuchFile(path)
      this.put(path, new Uint8Array(), now)
      return this.open(path, "resume")
    })

  readonly rename: Remote["rename"] = (from, to) =>
    Effect.suspend(() => (this.get(to) && this.#nodes.has(normalise(from)) ? fileExists(to) : this.replace(from, to)))

  readonly replace: Remote["replace"] = (from, to) =>
    Effect.suspend(() => {
      const [source, target] = [normalise(from), normalise(to)]
      if (!this.#nodes.has(source)) return noSuchFile(from)
      if (!this.#nodes.has(parentOf(to))) return noSuchFile(parentOf(to))
      if (this.#nodes.has(target) && this.get(to) === undefined) return refuse("NOT_A_FILE", to, "is a folder")
      for (const [path, node] of [...this.#nodes].filter(([each]) => `${each}/`.startsWith(`${source}/`))) {
        this.#nodes.delete(path)
        this.#nodes.set(target + path.slice(source.length), node)
      }
      return Effect.void
    })

  readonly realPath: Remote["realPath"] = (path) => Effect.succeed(normalise(path))

  /** The fake keeps no permissions, like many servers. */
  readonly setPermissions: Remote["setPermissions"] = () => Effect.void

  readonly remove: Remote["remove"] = (path) =>
    Effect.suspend(() => (this.get(path) ? this.#delete(path) : noSuchFile(path)))

  readonly removeDirectory: Remote["removeDirectory"] = (path) =>
    Effect.suspend(() =>
      this.#children(path).length > 0 ? refuse("NOT_EMPTY", path, "is not empty") : this.#delete(path)
    )

  readonly makeDirectory: Remote["makeDirectory"] = (path) =>
    Effect.flatMap(Clock.currentTimeMillis, (now) =>
      this.get(path) ? refuse("FILE_EXISTS", path, "is a file") : Effect.sync(() => this.put(path, undefined, now))
    )

  readonly setModifiedAt: Remote["setModifiedAt"] = (path, modifiedAt) =>
    Effect.sync(() => void Object.assign(this.#nodes.get(normalise(path)) ?? {}, { modifiedAt }))

  readonly entries: Remote["entries"] = (path) =>
    Stream.suspend(() =>
      this.#nodes.has(normalise(path)) && !this.get(path)
        ? Stream.fromArray(this.#children(path))
        : Stream.fail(noSuchFile(path))
    )

  #delete(path: string): Effect.Effect<void> {
    return Effect.sync(() => void this.#nodes.delete(normalise(path)))
  }

  #children(folder: string): Array<FileInfo & { name: string }> {
    return [...this.#nodes]
      .filter(([path]) => path !== "/" && parentOf(path) === normalise(folder))
      .map(([path, node]) => ({ name: path.split("/").at(-1)!, ...toInfo(node) }))
  }
}
