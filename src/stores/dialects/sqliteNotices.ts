// Notices through a small file beside the database. A process appends to it after a commit, and the others watch it.
// It is never synced and holds no values, so it may be deleted at any time.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import * as Fs from "node:fs"
import { Wakeup } from "../../runtime/engine/client/Wakeup.ts"
import { type Listener, type Notice, unknown } from "../../runtime/engine/store/notices.ts"
import type { Dialect } from "../sql/Dialect.ts"
import { fromMessage, PendingNotices } from "./noticeText.ts"

/** A file that has grown past this is emptied. */
const maxBytes = 256 * 1024

/** Ends a message. */
const end = "\n\n"

/** One process's handle on the file. */
class NoticeFile {
  readonly #descriptor: number
  readonly #name = crypto.randomUUID()
  readonly #pending = new PendingNotices()
  /** How far this process has read the file. */
  #offset: number

  /**
   * Opens the file with the database's mode and owner, so that whoever may write to the database may write to it too.
   */
  constructor(path: string, database: string) {
    const { gid, mode, uid } = Fs.statSync(database)
    this.#descriptor = Fs.openSync(
      path,
      Fs.constants.O_RDWR | Fs.constants.O_CREAT | Fs.constants.O_APPEND | Fs.constants.O_NOFOLLOW,
      mode
    )
    Result.try(() => Fs.fchmodSync(this.#descriptor, mode))
    Result.try(() => Fs.fchownSync(this.#descriptor, uid, gid))
    this.#offset = Fs.fstatSync(this.#descriptor).size
  }

  get isDeleted(): boolean {
    return Fs.fstatSync(this.#descriptor).nlink === 0
  }

  append(notices: ReadonlyArray<Notice>): void {
    if (Fs.fstatSync(this.#descriptor).size > maxBytes) Fs.ftruncateSync(this.#descriptor)
    for (const notice of notices) this.#pending.add(notice)
    Fs.writeSync(this.#descriptor, this.#pending.take(this.#name).join(end) + end)
  }

  /**
   * The notices of other processes since the last call. Notices that were unread when the file was emptied are lost.
   */
  read(): ReadonlyArray<Notice> {
    const { size } = Fs.fstatSync(this.#descriptor)
    const wasEmptied = size < this.#offset
    if (wasEmptied) this.#offset = 0
    const bytes = Buffer.allocUnsafe(size - this.#offset)
    const read = bytes.subarray(0, Fs.readSync(this.#descriptor, bytes, 0, bytes.length, this.#offset))
    const length = read.lastIndexOf(end)
    if (length !== -1) this.#offset += length + end.length
    const messages = length === -1 ? [] : read.toString("utf8", 0, length).split(end)
    return [...(wasEmptied ? unknown : []), ...messages.flatMap((message) => fromMessage(message, this.#name))]
  }

  close(): void {
    Fs.closeSync(this.#descriptor)
  }
}

/**
 * The milliseconds between reads of `data_version`: while the file is watched, and while it is not and the store is
 * idle.
 */
const [whileWatched, seldom] = [3000, 400]

/**
 * Without the file or a watch on it, another connection's commit shows only in `dataVersion`, which is then polled
 * often after any activity. Even with a watch it is polled now and then, to notice that the file has been replaced.
 */
export const makeNotices = Effect.fnUntraced(function* (
  database: string,
  dataVersion: Effect.Effect<number | undefined>
): Effect.fn.Return<Pick<Dialect, "announce" | "watch">, never, Scope.Scope> {
  const clock = yield* Effect.clockWith(Effect.succeed)
  const listeners = new Set<Listener>()
  const tell: Listener = (notices, isOwn) => listeners.forEach((listener) => listener(notices, isOwn))
  const wakeup = new Wakeup(clock)
  let [file, watcher] = [undefined as NoticeFile | undefined, undefined as Fs.FSWatcher | undefined]
  let activeAt = clock.currentTimeMillisUnsafe()

  const close = (): void => {
    watcher?.close()
    file?.close()
    file = watcher = undefined
  }
  /** The file only speeds up what polling finds anyway, so after any failure it is closed and polling takes over. */
  const orClose = (use: () => void): void => void (Result.isFailure(Result.try(use)) && close())
  const path = `${database}-notices`
  const open = (): void => {
    if (file?.isDeleted) close()
    file ??= new NoticeFile(path, database)
    if (listeners.size === 0 || watcher !== undefined) return
    const hear = (): void => orClose(() => tell(file!.read()))
    watcher = Result.getOrUndefined(Result.try(() => Fs.watch(path, { persistent: false }, hear).on("error", close)))
  }
  yield* Effect.addFinalizer(() => Effect.sync(close))

  let version: number | undefined
  const poll = Effect.gen(function* () {
    yield* wakeup.wait
    const [wasWatched, current] = [watcher !== undefined, (yield* dataVersion) ?? version]
    const now = clock.currentTimeMillisUnsafe()
    if (current !== version) {
      ;[version, activeAt] = [current, now]
      orClose(open)
      if (!wasWatched) tell(unknown)
    }
    const quiet = now - activeAt
    const polling = quiet > 10_000 ? seldom : Math.min(Math.max(quiet / 4, 2), 100)
    wakeup.at(now + (watcher === undefined ? polling : whileWatched))
  })

  return {
    announce(notices) {
      if (notices.length === 0) return
      orClose(() => (file === undefined && open(), file!.append(notices)))
      if (watcher === undefined) wakeup.at((activeAt = clock.currentTimeMillisUnsafe()) + 2)
      tell(notices, true)
    },
    watch(listener) {
      listeners.add(listener)
      orClose(open)
      return Effect.asVoid(Effect.forkScoped(Effect.forever(poll)))
    }
  }
})
