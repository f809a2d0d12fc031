// The workers, and what befalls them: blows, a rolling deploy, and a time with no worker at all.
import { Effect, Fiber, Layer } from "effect"
import { Worker } from "../../src/index.ts"
import { startProcess } from "./processes.ts"

export class Fleet {
  /** Counts the deploys. */
  release = 0
  #world
  #handlersOf
  #workers
  /** Those that have been told to stop. */
  #leaving = []

  constructor(world, handlersOf) {
    this.#world = world
    this.#handlersOf = handlersOf
    this.#workers = Array.from({ length: 2 + world.roll(2) })
  }

  get any() {
    return this.#workers[this.#world.roll(this.#workers.length)]
  }

  start() {
    return Effect.forEach(this.#workers, (_, index) => this.#startWorker(index))
  }

  /** Six blows at random times, and among them the deploy and the outage, if the world has those. */
  storm() {
    return Effect.gen({ self: this }, function* () {
      const { keys, parts, roll } = this.#world
      const [deployAt, outageAt] = [roll(5), roll(6)]
      for (let blows = 0; blows < 6; blows++) {
        yield* Effect.sleep(roll(4000))
        yield* this.#strike(roll(this.#workers.length))
        if (blows === outageAt && parts.has("outage")) yield* this.#outage()
        if (blows !== deployAt || !(parts.has("deploy") || parts.has("rotation"))) continue
        keys.rotate()
        yield* this.deploy(3000)
      }
    })
  }

  /** Replaces one worker after another, up to `gap` milliseconds apart. Until then the releases work side by side. */
  deploy(gap) {
    return Effect.gen({ self: this }, function* () {
      this.release++
      this.#world.referee.count("Deployed")
      for (const index of this.#workers.keys()) {
        yield* Effect.sleep(this.#world.roll(gap))
        yield* Effect.andThen(this.#stop(index), this.#startWorker(index))
      }
    })
  }

  /** Kills the workers that have not stopped yet. */
  finishDeploy() {
    for (const worker of this.#leaving.splice(0)) worker.crash()
  }

  #startWorker(index) {
    return Effect.gen({ self: this }, function* () {
      const { keys, roll } = this.#world
      const options = {
        handlers: this.#handlersOf(this.release),
        concurrency: 1 + roll(3),
        cachedRuns: 1 + roll(3),
        shutdownGrace: roll(1000),
        lease: roll(2) ? 3000 : 10_000
      }
      const process = yield* startProcess(this.#world, { cipher: keys.ofNewWorker })
      this.#workers[index] = Object.assign(process, {
        started: yield* process.fork(Layer.build(Worker.layer(options)))
      })
    })
  }

  #stop(index) {
    const worker = this.#workers[index]
    this.#leaving.push(worker)
    return Effect.forkDetach(Effect.andThen(Fiber.await(worker.started), worker.stop))
  }

  #strike(index) {
    const { roll } = this.#world
    const blow = ["crash", "pause", "stop", "cut"][roll(4)]
    if (blow === "stop") return Effect.andThen(this.#stop(index), this.#startWorker(index))
    this.#workers[index][blow](roll(12_000))
    return blow === "crash" ? this.#startWorker(index) : Effect.void
  }

  /** A tick is missed only after a minute, so with schedules it may last longer than that. */
  #outage() {
    return Effect.gen({ self: this }, function* () {
      const { parts, referee, roll } = this.#world
      referee.count("Outage")
      for (const [index, worker] of this.#workers.entries())
        if (roll(2) === 0) worker.crash()
        else yield* this.#stop(index)
      yield* Effect.sleep(roll(20_000) + (parts.has("schedules") && roll(2) === 0 ? 65_000 : 0))
      this.finishDeploy()
      yield* this.start()
    })
  }
}
