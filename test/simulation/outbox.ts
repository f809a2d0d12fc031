// An app starts and signals short runs through the outbox's own table. Its relays crash, and pause with rows in hand.
import { Effect, Fiber, Schema } from "effect"
import { Signal, Workflow } from "../../src/index.ts"
import * as Outbox from "../../src/outbox/Outbox.ts"
import { Polling } from "../../src/outbox/Polling.ts"
import { relay } from "../../src/outbox/relay.ts"
import { openTable } from "../../src/outbox/table.ts"
import { requestsIn } from "../../src/outbox/values.ts"
import { startProcess } from "./processes.ts"

const Strings = Schema.Array(Schema.String)
const Scan = Signal.make("Scan", Schema.String)
const Parcel = Workflow.make("Parcel", { payload: { left: Schema.Int, scans: Strings }, success: Strings })

/** It lists so many signals, and continues as new after each. */
const parcel = Parcel.implement(({ left, scans }) =>
  left === 0
    ? Effect.succeed(scans)
    : Effect.flatMap(Scan.receive, (scan) => Parcel.continueAsNew({ left: left - 1, scans: [...scans, scan] }))
)

/** The rows of a run, in the order of their commits. Its start may follow signals, and it may get one more than it takes. */
const drawRows = (id, roll) => {
  const takes = roll(3)
  const scans = Array.from({ length: takes + Number(roll(3) === 0) }, (_, n) => `${id} scan ${n}`)
  const signals = scans.map((scan) => Outbox.signal(Scan, id, scan, roll(2) ? { key: scan } : {}))
  const start = Outbox.start(Parcel, { left: takes, scans: [] }, { id })
  const rows = signals.toSpliced(roll(2) * roll(scans.length + 1), 0, start)
  return { id, takes, scans, rows, starts: 0, delivered: [], result: undefined }
}

/** The starts of one `inOrder` key. The second has the id of the first and another payload, so it is refused, and then discarded. */
const entries = ["entry-0", "entry-0", "entry-1", "entry-2"]

export const outbox = (world) => {
  const { app, line, referee, roll } = world
  const parcels = new Map(["parcel-0", "parcel-1", "parcel-2"].map((id) => [id, drawRows(id, roll)]))
  referee.follow((id) => parcels.has(id), {
    onStart: (id) => referee.onFacts({ "an outbox row started its run twice": ++parcels.get(id).starts === 1 }, id),
    onSignal(id, { value }) {
      const { delivered, scans } = parcels.get(id)
      referee.onFacts({ "an outbox row came twice or out of order": scans[delivered.push(value) - 1] === value }, value)
    },
    onEnding: (id, { value }) => (parcels.get(id).result = value)
  })

  const entered = []
  let isDiscarded = false
  referee.follow((id) => entries.includes(id), {
    onStart(id) {
      // The second row starts a run of its own if the first run has been purged.
      const isNext =
        id === entries[0] ? entered.every((other) => other === id) : id === entries[new Set(entered).size + 1]
      const hasWaited = id === entries[0] || isDiscarded || entered[1] === entries[0]
      entered.push(id)
      referee.onFacts({ "an outbox row overtook another of its inOrder key": isNext && hasWaited }, id)
    }
  })

  /** One relay after another, each in a process that crashes after a while. */
  const relayThroughCrashes = Effect.fnUntraced(function* (table, running) {
    const [process, committed] = [yield* startProcess(world), new Polling()]
    const linked = process.link(table)
    const due = (...asked) =>
      Effect.tap(linked.due(...asked), ({ rows }) => {
        if (world.calm || rows.length === 0 || roll(4) > 0) return Effect.void
        referee.count("RelayPaused")
        return Effect.sync(() => process.pause(roll(12_000)))
      })
    running.add(committed)
    yield* process.fork(relay(process.engine, { ...linked, due }, committed))
    yield* Effect.ensuring(
      Effect.sleep(world.calm ? Infinity : roll(40_000)),
      Effect.sync(() => process.crash())
    )
  })

  const start = Effect.gen(function* () {
    const { engine } = world.client
    const [table, running] = [yield* line.run(openTable(app.sql, app.name)), new Set()]
    yield* world.client.run(engine.keys.include(world.client.link(requestsIn(app.sql, app.name))))
    const relays = yield* Effect.forEach(Array(2 + roll(2)), () =>
      Effect.forkDetach(Effect.forever(relayThroughCrashes(table, running)))
    )
    // The ids of rows are counted, because random ones would not repeat with the seed.
    let count = 0
    const newId = () => `row-${count++}`
    const add = Effect.fnUntraced(function* (row) {
      yield* line.run(table.insert(row))
      for (const committed of running) if (roll(2) === 0) committed.now()
    })
    const inOrder = entries.map((id, n) =>
      Outbox.start(Parcel, { left: 0, scans: [`${n}`] }, { id, inOrder: "entries" })
    )
    const commitAll = ({ rows }) => Effect.forEach(rows, (row) => Effect.delay(row, roll(2) * roll(5000)))
    const committing = yield* Effect.forEach([...parcels.values(), { rows: inOrder }], commitAll, {
      concurrency: "unbounded"
    }).pipe(Effect.provideService(Outbox.Outbox, { engine, add, newId }), Effect.forkDetach)

    /** A signal that comes after its run's end is refused, and no other row is. */
    const isSettled = Effect.map(line.run(table.refused), (refused) =>
      parcels.values().every(({ delivered, id, result, scans }) => {
        const shown = refused.filter(({ run }) => run === id)
        return result !== undefined && delivered.length + shown.length === scans.length
      })
    )
    const relaying = yield* Effect.forkDetach(
      Effect.gen(function* () {
        yield* Fiber.join(committing)
        const [oldest] = yield* Effect.delay(line.run(table.refused), roll(3000))
        if (oldest !== undefined) yield* line.run(table.retry(oldest.id))
        const left = line.run(app.sql`SELECT id FROM ${app.sql.literal(app.name)} WHERE reason IS NULL`)
        const isDone = Effect.zipWith(isSettled, left, (settled, rows) => settled && rows.length === 0)
        const settle = ({ id, run }) => {
          if (parcels.has(run)) return parcels.get(run).result ? Effect.void : line.run(table.retry(id))
          isDiscarded = true
          return line.run(table.discard(id))
        }
        // A signal that came well before its run's start waits for an operator.
        const retryAwaited = Effect.flatMap(line.run(table.refused), (refused) => Effect.forEach(refused, settle))
        yield* Effect.repeat(Effect.delay(Effect.andThen(retryAwaited, isDone), 2000), {
          until: (done) => done && world.calm
        })
      })
    )

    return Effect.gen(function* () {
      const { _tag } = yield* Effect.timeoutOption(Fiber.join(relaying), "3 minutes")
      referee.onFacts({ "an outbox row neither took effect nor is shown as refused": _tag === "Some" }, "the outbox")
      for (const { delivered, id, result, scans, takes } of parcels.values()) {
        referee.onFacts({ "a run did not get its outbox rows": String(result) === String(scans.slice(0, takes)) }, id)
        if (delivered.length < scans.length) referee.count("RowRefused")
      }
      referee.onFacts({ "an ordered outbox row started no run": entered.at(-1) === entries.at(-1) }, "the outbox")
      yield* Fiber.interruptAll(relays)
    })
  })
  return { handlers: () => [parcel], start }
}
