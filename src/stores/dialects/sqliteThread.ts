// Commits large batches on a thread with a connection of its own. The event loop then goes on, and prepares the next
// batch, while SQLite writes and the disk syncs.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type * as Scope from "effect/Scope"
import { statSync } from "node:fs"
import { Worker } from "node:worker_threads"
import type { Checked } from "../sql/Dialect.ts"
import type { Query } from "../sql/prepared.ts"
import { type Answer, type Batch, type Sent, type WriterData, writerProgram } from "./sqliteWriter.ts"

/** The thread keeps nothing between two batches. With the default, its young generation alone would grow to over 50 MB. */
const resourceLimits = { maxYoungGenerationSizeMb: 6 }

/** The writer thread of one store. It is started for the first batch that is large enough. */
class WriterThread {
  readonly #workerData: WriterData
  readonly #numbers = new Map<string, number>()
  /** The callbacks that wait for an answer, in the order of their batches. */
  readonly #waiting: Array<(answer: Answer) => void> = []
  #worker: Worker | undefined
  #state: "unused" | "starting" | "ready" | "gone" = "unused"

  constructor(filename: string, pragmas: string) {
    this.#workerData = { filename, inode: statSync(filename, { bigint: true }).ino, pragmas }
  }

  /** Whether the thread has batches to commit, and so probably holds the write lock. */
  get isBusy(): boolean {
    return this.#waiting.length > 0
  }

  /**
   * Starts the thread on first use, and returns whether it is ready. It never is if Node allows no threads, or if
   * another file has replaced the database.
   */
  get isReady(): boolean {
    if (this.#state === "unused") this.#state = Result.isSuccess(Result.try(() => this.#start())) ? "starting" : "gone"
    return this.#state === "ready"
  }

  store({ checks, writes }: Omit<Checked, "size">): Effect.Effect<Answer> {
    return Effect.callback((resume) => {
      if (this.#state !== "ready") return resume(Effect.succeed(new Error("its writer thread has ended")))
      if (this.#waiting.push((answer) => resume(Effect.succeed(answer))) === 1) this.#worker!.ref()
      this.#worker!.postMessage({ checks: checks.map(this.#toSent), writes: writes.map(this.#toSent) } satisfies Batch)
    })
  }

  /** Lets the thread finish its batches and close its connection. */
  readonly close: Effect.Effect<void> = Effect.callback((resume) => {
    if (this.#state === "unused" || this.#state === "gone") resume(Effect.void)
    this.#state = "gone"
    this.#worker?.once("exit", () => resume(Effect.void)).ref()
    this.#worker?.postMessage(null)
  })

  readonly #toSent = (query: Query): Sent => {
    const [text, parameters] = query.compile()
    const known = this.#numbers.get(text)
    if (known !== undefined) return [known, parameters]
    const number = this.#numbers.size
    this.#numbers.set(text, number)
    return [number, parameters, text]
  }

  #start(): void {
    const options = { eval: true, workerData: this.#workerData, execArgv: ["--no-warnings"], env: {}, resourceLimits }
    const worker = (this.#worker = new Worker(`(${writerProgram.toString()})()`, options))
    worker.on("message", (answer: Answer | "ready") => {
      if (answer !== "ready") this.#waiting.shift()!(answer)
      else if (this.#state === "starting") this.#state = "ready"
      if (!this.isBusy && this.#state === "ready") worker.unref()
    })
    worker.on("error", () => {})
    worker.on("exit", () => {
      this.#state = "gone"
      for (const answer of this.#waiting.splice(0)) answer(new Error("its writer thread has ended"))
    })
  }
}

/** A thread that ends with the Scope. */
export const makeWriterThread = (filename: string, pragmas: string): Effect.Effect<WriterThread, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.sync(() => new WriterThread(filename, pragmas)),
    (thread) => thread.close
  )
