// Node's `fetch` treats some truncated replies as complete: a compressed reply, and a reply with `Connection: close`
// that lacks its last chunk or is reset. The `Response` does not show the cut, so this dispatcher sits between `fetch`
// and undici.
import { passOverContinue } from "./informational.ts"

type RawHeaders = ReadonlyArray<{ toString(encoding?: "latin1"): string }>

/**
 * The callbacks through which undici gives `fetch` a response. Up to version 7 it calls the first three, and later
 * versions the last.
 */
interface ResponseHandler {
  onHeaders?(status: number, headers: RawHeaders, ...rest: Array<unknown>): unknown
  onComplete?(...rest: Array<unknown>): unknown
  onError?(error: Error): unknown
  onResponseStart?(controller: Controller, status: number, headers: Record<string, unknown>, text: unknown): unknown
}

interface Controller {
  readonly rawHeaders?: unknown
}

/** The part of an undici dispatcher that `fetch` uses. */
export interface Dispatcher {
  readonly isMockActive?: boolean | undefined
  dispatch(options: unknown, handler: ResponseHandler): unknown
}

interface Socket {
  readonly readableEnded: boolean
  readonly destroyed: boolean
  readonly errored: Error | null
}

/** The name under which `Content-Encoding` gets past `fetch`, which then leaves the body as it came. */
export const hiddenEncoding = "x-pulse-content-encoding"

const indexOfName = (headers: RawHeaders, name: string): number =>
  headers.findIndex((item, index) => index % 2 === 0 && item.toString().toLowerCase() === name)

const hidingEncoding = (headers: RawHeaders): RawHeaders => {
  const index = indexOfName(headers, "content-encoding")
  return index === -1 ? headers : hidingEncoding(headers.with(index, Buffer.from(hiddenEncoding)))
}

const sockets = new WeakMap<object, Socket>()

/**
 * The socket of the response that undici is completing right now, if it is closed. A proper last chunk arrives on an
 * open socket.
 */
let closedSocket: Socket | undefined
let isWatching = false

/** Keeps `closedSocket` current. undici publishes a response's end just before it calls the handler. */
const watchSockets = (): void => {
  isWatching = true
  const { subscribe } = process.getBuiltinModule("node:diagnostics_channel")
  type Message = { readonly request: object; readonly socket: Socket }
  subscribe("undici:client:sendHeaders", (message) => {
    sockets.set((message as Message).request, (message as Message).socket)
    passOverContinue((message as Message).socket)
  })
  subscribe("undici:request:trailers", (message) => {
    const socket = sockets.get((message as Message).request)
    closedSocket = socket?.readableEnded || socket?.destroyed ? socket : undefined
    if (closedSocket) queueMicrotask(() => (closedSocket = undefined))
  })
}

const adaptHandler = (handler: ResponseHandler): ResponseHandler => {
  const { onComplete, onHeaders, onResponseStart } = handler
  if (onHeaders && onComplete) {
    let received: RawHeaders = []
    const has = (name: string): boolean => indexOfName(received, name) !== -1
    handler.onHeaders = function (status, headers, ...rest) {
      received = headers
      return onHeaders.call(this, status, hidingEncoding(headers), ...rest)
    }
    handler.onComplete = function (...rest) {
      const isCut = closedSocket && !has("content-length") && (has("transfer-encoding") || closedSocket.errored)
      if (!isCut) return onComplete.apply(this, rest)
      return this.onError?.(closedSocket?.errored ?? new Error("the connection closed before the last chunk"))
    }
  }
  if (onResponseStart) {
    handler.onResponseStart = function (controller, status, headers, text) {
      const { "content-encoding": encoding, ...others } = headers
      if (encoding === undefined) return onResponseStart.call(this, controller, status, headers, text)
      const withoutRawHeaders = new Proxy(controller, {
        get(target, key) {
          const member: unknown = key === "rawHeaders" ? false : Reflect.get(target, key)
          return typeof member === "function" ? member.bind(target) : member
        }
      })
      return onResponseStart.call(this, withoutRawHeaders, status, { ...others, [hiddenEncoding]: encoding }, text)
    }
  }
  return handler
}

/** Where each version of undici keeps the dispatcher that `setGlobalDispatcher` sets. */
const globalDispatcher = (version: 1 | 2): Dispatcher | undefined =>
  Reflect.get(globalThis, Symbol.for(`undici.globalDispatcher.${version}`))

/** Sends through `own`, or else through the dispatcher that `fetch` would have taken. It calls `onUse` if it is used. */
export const makeDispatcher = (own: Dispatcher | undefined, onUse: () => void): Dispatcher => ({
  get isMockActive() {
    return (own ?? globalDispatcher(2) ?? globalDispatcher(1))?.isMockActive
  },
  dispatch(options, handler) {
    onUse()
    if (!isWatching) watchSockets()
    const newer = handler.onResponseStart && globalDispatcher(2)
    return (own ?? newer ?? globalDispatcher(1))!.dispatch(options, adaptHandler(handler))
  }
})
