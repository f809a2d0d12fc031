// Simulated processes on one store and one clock. Each has its own engine, and its own way to the databases.
import { Clock, Context, Effect, Exit, Fiber, Scope } from "effect"
import { Engine } from "../../src/runtime/contract/service.ts"
import { StoreError } from "../../src/runtime/model/WorkflowError.ts"
import { engineWithKeys } from "../../src/stores/engine.ts"

const fault = Effect.fail(new StoreError({ message: "A simulated fault" }))

/** Repeats a call until the store has answered it. */
export const retried = Effect.retry({
  while: (error) => error._tag === "StoreError" || error.reason?._tag === "StoreFailed"
})

/** While it is paused, no timer fires in it and no reply reaches it. A crash is a pause that never ends. */
class Process {
  #world
  #scope = Scope.makeUnsafe()
  #services
  #cutUntil = 0
  #hasCrashed = false
  /** What waits for the end of a pause, during one. */
  #held

  constructor(world) {
    this.#world = world
    const clock = world.time.clock((wake) => this.#whenRunning(wake))
    this.#services = Context.add(Context.make(Clock.Clock, clock), Scope.Scope, this.#scope)
  }

  /** Runs an Effect in this process, and gives its fiber. */
  fork(effect) {
    return Effect.forkDetach(Effect.provideContext(effect, this.#services))
  }

  /** The same, and waits for it. An interruption ends only the wait. */
  run(effect) {
    return Effect.flatMap(this.fork(effect), Fiber.join)
  }

  get stop() {
    return this.run(Scope.close(this.#scope, Exit.void))
  }

  crash() {
    this.#hasCrashed = true
  }

  pause(millis) {
    if (this.#held !== undefined) return
    const held = (this.#held = [])
    this.#world.disturb(millis, () => {
      this.#held = undefined
      for (const action of held) this.#whenRunning(action)
    })
  }

  /** Its calls fail for a while. */
  cut(millis) {
    this.#cutUntil = this.#world.time.now + millis
  }

  /** An object whose methods are called over this process's way to the databases. */
  link(remote) {
    const methods = Object.entries(remote).filter(([, method]) => typeof method === "function")
    return Object.fromEntries(methods.map(([name, method]) => [name, (...args) => this.#travel(() => method(...args))]))
  }

  /** Gives it an engine. It hears of every commit, of two in three or of none, and may hear late. */
  connect(cipher, options) {
    const { line, roll, store, time } = this.#world
    const hearing = [3, 2, 0][roll(3)]
    const hear = (listener) => (notices) => {
      if (!this.#hasCrashed && roll(3) < hearing) this.#afterLag(() => this.#whenRunning(() => listener(notices)))
    }
    const link = {
      ...this.link({ ...store, now: () => Effect.succeed(time.now) }),
      shared: true,
      commitsAtOnce: 1 + roll(2),
      watch: (listener) => Effect.sync(() => line.listen(hear(listener)))
    }
    return Effect.map(Effect.provideContext(engineWithKeys(link, cipher, options), this.#services), (engine) => {
      this.#services = Context.add(this.#services, Engine, engine)
      return Object.assign(this, { engine })
    })
  }

  #whenRunning(action) {
    if (this.#hasCrashed) return
    if (this.#held === undefined) action()
    else this.#held.push(action)
  }

  #afterLag(action) {
    const { calm, disturb, roll } = this.#world
    if (calm || roll(10) > 0) action()
    else disturb(roll(15) === 0 ? roll(8000) : roll(100), action)
  }

  #breaks() {
    const { calm, roll, time } = this.#world
    return time.now < this.#cutUntil || (!calm && roll(25) === 0)
  }

  /** A call may be late or fail on its way there, and so may its answer. */
  #travel(call) {
    return Effect.callback((resume) => {
      let isWanted = true
      const reply = (exit) => this.#whenRunning(() => resume(exit))
      const answer = (exit) => this.#afterLag(() => reply(this.#breaks() ? fault : exit))
      const arrive = () => isWanted && (this.#breaks() ? reply(fault) : this.#world.line.add(call, answer, this))
      this.#whenRunning(() => this.#afterLag(arrive))
      return Effect.sync(() => (isWanted = false))
    })
  }
}

/** Starts a process. Unless it is given a `cipher` of its own, it follows the world's keys as they change. */
export const startProcess = (world, { cipher = world.keys.ofClients, ...options } = {}) =>
  Effect.suspend(() => new Process(world).connect(cipher, options))
