// While a body runs, globals such as `Date` and `Math.random` give the run's own values, so that a replay sees the same
// values.
import * as Hex from "effect/encoding/Hex"
import * as Fiber from "effect/Fiber"
import type * as Random from "effect/Random"
import * as Scheduler from "effect/Scheduler"

/** What the globals ask of the body that is running. */
export interface Body {
  now(): number
  random(): number
  readonly uuids: Random.Random
  /** Parks the run for this reason, and returns whether it has done so. A body of format 1 or 2 is not parked. */
  refuse(problem: string): boolean
}

type Method = (this: unknown, ...args: Array<unknown>) => unknown

/** Answers a body's call of a global function. `original` calls the real function. */
type Answer = (body: Body, original: () => unknown) => unknown

let running: Body | undefined

/**
 * The body that is calling a global, if a body is. A body's fibers are synchronous, and so is a fiber that it runs with
 * `runSync`, as a Schema does for a default value. A body may also wake a fiber of the process, which runs on the same
 * stack but is not synchronous.
 */
const caller = (): Body | undefined =>
  running && Fiber.getCurrent()?.getRef(Scheduler.Scheduler).executionMode === "sync" ? running : undefined

const unrecordedCall = (name: string): string =>
  `The workflow's body calls ${name}. That cannot be replayed: move it into an activity.`

const frozen =
  "The globals of this process are frozen, so a body cannot be given its run's own time and chance. " +
  "Run the worker without --frozen-intrinsics, or whatever else freezes Date and Math."

const toUuid = (random: Random.Random): string => {
  const bytes = Uint8Array.from({ length: 16 }, () => random.nextDoubleUnsafe() * 256)
  // The bits that mark a UUID of version 4.
  bytes[6] = (bytes[6]! & 0x0f) | 0x40
  bytes[8] = (bytes[8]! & 0x3f) | 0x80
  return Hex.encode(bytes).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-")
}

const now: Answer = (body) => body.now()
const uuid: Answer = (body) => toUuid(body.uuids)

/**
 * Parks a run that asks for secure random bytes, because a run's random numbers come from its key, which is no secret.
 * The real function is still called and nothing throws, because a library may be filling a pool that the whole process
 * draws from.
 */
const parks =
  (name: string): Answer =>
  (body, original) => (body.refuse(unrecordedCall(name)), original())

const noFetch: Answer = (body, original) => {
  if (body.refuse(unrecordedCall("fetch"))) throw new Error(unrecordedCall("fetch"))
  return original()
}

const standIn =
  (answer: Answer) =>
  (original: Method): Method =>
    new Proxy(original, {
      apply(_, self, args) {
        const [body, passOn] = [caller(), (): unknown => original.apply(self, args)]
        return body ? answer(body, passOn) : passOn()
      }
    })

const dateStandIn = (original: Method): Method => {
  const date: Method = new Proxy(standIn((body) => String(new Date(body.now())))(original), {
    construct(_, args, target) {
      const body = args.length === 0 ? caller() : undefined
      return Reflect.construct(original, body ? [body.now()] : args, target === date ? original : target)
    }
  })
  return date
}

type Methods = Record<string, Method | undefined>

/** The object in a prototype chain that has a property as its own. */
const holderOf = (owner: object, name: string): Methods =>
  Object.hasOwn(owner, name) ? (owner as Methods) : holderOf(Object.getPrototypeOf(owner), name)

/**
 * A global function that is replaced while a body runs. Fake timers may replace the function, or its owner, at any
 * time. The swap happens for each step, so `read` and `write` name the property literally, which is many times faster
 * than a computed name.
 */
class Swap {
  readonly #read: () => unknown
  readonly #write: (method: never) => void
  readonly #make: (original: Method) => Method
  #original: Method | undefined
  #standIn: Method | undefined
  #isIn = false

  constructor(read: () => unknown, write: (method: never) => void, make: (original: Method) => Method) {
    this.#read = read
    this.#write = write
    this.#make = make
  }

  /**
   * Installs the stand-in. Returns `false` if the function is frozen. A function that this runtime lacks needs no
   * stand-in.
   */
  putIn(): boolean {
    const original = this.#read() as Method | undefined
    if (original === undefined) return true
    if (original !== this.#original) this.#standIn = this.#make((this.#original = original))
    try {
      this.#write(this.#standIn as never)
      return (this.#isIn = true)
    } catch {
      return false
    }
  }

  takeOut(): void {
    if (this.#isIn) this.#write(this.#original as never)
    this.#isIn = false
  }
}

/**
 * Replaces functions of `node:crypto` for good, because a named import cannot be swapped for each step. Outside a body
 * the stand-ins pass every call on. They are installed as this module loads, because a library such as `uuid` keeps the
 * function that it finds when it loads.
 */
const coverNodeCrypto = (): void => {
  const module = globalThis.process?.getBuiltinModule?.("node:crypto")
  if (module === undefined) return
  const cover = (name: string, answer: Answer): unknown =>
    name in module && Reflect.set(module, name, standIn(answer)(Reflect.get(module, name)))
  cover("randomUUID", uuid)
  for (const name of ["randomBytes", "randomFillSync", "randomInt", "randomUUIDv7"]) cover(name, parks(name))
  process.getBuiltinModule("node:module").syncBuiltinESMExports()
}
coverNodeCrypto()

const chance: Answer = (body) => body.random()
const theDate = (): Method => Date

// prettier-ignore
const swaps = [
  new Swap(() => Date.now, (method) => (Date.now = method), standIn(now)),
  new Swap(() => Date, (method) => (globalThis.Date = method), dateStandIn),
  // Libraries that compare or copy values know a date by `value.constructor === Date`.
  new Swap(() => Date.prototype.constructor, (method) => (Date.prototype.constructor = method), theDate),
  new Swap(() => globalThis.performance?.now, (method) => (holderOf(performance, "now").now = method), standIn(now)),
  new Swap(() => Math.random, (method) => (Math.random = method), standIn(chance)),
  new Swap(() => crypto.randomUUID, (method) => (holderOf(crypto, "randomUUID").randomUUID = method), standIn(uuid)),
  new Swap(() => crypto.getRandomValues, (method) => (holderOf(crypto, "getRandomValues").getRandomValues = method), standIn(parks("crypto.getRandomValues"))),
  new Swap(() => globalThis.fetch, (method) => (globalThis.fetch = method), standIn(noFetch))
]

let depth = 0

/**
 * Installs the stand-ins for good, in a sandbox that is about to freeze its globals. Outside a body they pass every
 * call on.
 */
export const keepStandIns = (): void => {
  if (depth++ === 0) for (const swap of swaps) swap.putIn()
}

/**
 * Runs code with a body's globals. With no body it runs with the process's own globals, as a logger must when a body
 * calls it.
 */
export const withGlobalsOf = <A>(body: Body | undefined, run: () => A): A => {
  const outer = running
  if (body === outer) return run()
  if (depth++ === 0) for (const swap of swaps) if (!swap.putIn()) body?.refuse(frozen)
  running = body
  try {
    return run()
  } finally {
    running = outer
    if (--depth === 0) for (let index = swaps.length - 1; index >= 0; index--) swaps[index]!.takeOut()
  }
}
