import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { Dispatcher } from "undici"
import type { Agent } from "./agent.ts"

type Controller = Dispatcher.DispatchController

/** The most bytes of a body that are buffered before its reader takes them. */
const readAhead = 512 * 1024

/** Takes one response from undici, and hands it to a fiber at that fiber's pace. */
export class Receiver implements Dispatcher.DispatchHandler {
  status = 0
  readonly headers: Record<string, string> = {}
  readonly #agent: Agent
  #controller: Controller | undefined
  #chunks: Array<Uint8Array> = []
  #buffered = 0
  #end: { readonly error?: Error } | undefined
  #wake: (() => void) | undefined

  constructor(agent: Agent) {
    this.#agent = agent
  }

  /** Whether any part of the request may have been sent. */
  get isSent(): boolean {
    return this.#controller !== undefined
  }

  /** Whether the whole response has come, and waits to be read. */
  get isComplete(): boolean {
    return this.#end !== undefined && this.#end.error === undefined
  }

  onRequestStart(controller: Controller): void {
    this.#controller = controller
    if (this.#end?.error) controller.abort(this.#end.error)
  }

  onResponseStart(_: Controller, status: number, headers: Record<string, string | Array<string> | undefined>): void {
    if (status < 200) return
    this.status = status
    for (const name in headers) {
      const value = headers[name]!
      this.headers[name] = typeof value === "string" ? value : value.join(", ")
    }
    this.#notify()
  }

  onResponseData(controller: Controller, chunk: Buffer): void {
    this.#chunks.push(new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.length))
    if ((this.#buffered += chunk.length) > readAhead) controller.pause()
    this.#notify()
  }

  onResponseEnd(): void {
    // undici takes a reset for the end of a response that has no length.
    const error = this.headers["content-length"] === undefined ? this.#agent.socketError() : undefined
    this.#end ??= error ? { error } : {}
    this.#notify()
  }

  onResponseError(_: Controller | null, error: Error): void {
    this.#end ??= { error }
    this.#notify()
  }

  /** Drops the connection, unless the response has ended. */
  abort(): void {
    if (this.#end !== undefined) return
    const error = new Error("It was aborted.")
    this.#end = { error }
    this.#controller?.abort(error)
    this.#notify()
  }

  /** Waits for the status and the headers. */
  head(): Effect.Effect<void, Error> {
    if (this.status > 0) return Effect.void
    return this.#end ? Effect.fail(this.#end.error!) : this.#next(() => this.head())
  }

  /** Takes the buffered chunks of the body, and waits if there are none. */
  pull(): Effect.Effect<Arr.NonEmptyArray<Uint8Array>, Error | Cause.Done> {
    const chunks = this.take()
    if (Arr.isArrayNonEmpty(chunks)) return Effect.succeed(chunks)
    if (this.#end === undefined) return this.#next(() => this.pull())
    return this.#end.error ? Effect.fail(this.#end.error) : Cause.done()
  }

  /** Takes the buffered chunks of the body. */
  take(): Array<Uint8Array> {
    const chunks = this.#chunks
    this.#chunks = []
    this.#buffered = 0
    if (this.#controller?.paused) this.#controller.resume()
    return chunks
  }

  #next<A, E>(then: () => Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.callback((resume) => void (this.#wake = () => resume(Effect.suspend(then))))
  }

  /** Wakes the fiber once undici's parser has returned, so that a small response takes one wake. */
  #notify(): void {
    if (this.#wake !== undefined) queueMicrotask(this.#wake)
    this.#wake = undefined
  }
}
