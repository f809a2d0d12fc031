// What lives for ever must not fill its store.
import { expect, it } from "@effect/vitest"
import { Effect, Record, Schema } from "effect"
import { Activity, Schedules, Sftp, Signal, State, Update, Workflow } from "effect-pulse"
import { TestSftp } from "effect-pulse/testing"
import { Engine } from "../../src/runtime/contract/service.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { openSqlite } from "../../src/stores/dialects/sqlite.ts"
import { currentName } from "../../src/stores/sql/formats.ts"
import * as Tables from "../../src/stores/sql/tables.ts"
import { toStore } from "../support/stores.ts"
import { onJumpingClock, startWorker } from "../support/world.ts"

const Partner = Sftp.make("partner")
const Work = Activity.make("Work", { payload: Schema.String })
const Import = Workflow.make("Import", { payload: Schema.String })
const Invoice = Workflow.make("Invoice")
const Account = Workflow.make("Account")
const [Ask, Note, Stage] = [Update.make("Ask"), Signal.make("Note"), State.make("Stage", Schema.String)]

/** The rows of each table, and the bytes in them. */
const sizesOf = ({ read, sql }) =>
  Effect.all(
    Record.map(Tables.all, (columns, name) => {
      const bytes = Object.keys(columns).map((column) => `coalesce(length(${column}), 0)`)
      const rows = sql.unsafe(`SELECT count(*) AS rows, total(${bytes.join(" + ")}) AS bytes FROM ${currentName(name)}`)
      return Effect.map(read({ rows }), ({ rows: [size] }) => size)
    })
  )

it.effect("a year of an endless run, a schedule and a watch leaves no table larger than a month does", () =>
  Effect.flatMap(openSqlite(":memory:"), (dialect) =>
    onJumpingClock(
      Effect.gen(function* () {
        const [server, done] = [TestSftp.make({ "/out/": "" }), { import: 0, invoice: 0, account: 0 }]
        const engine = yield* makeEngine(
          { ...toStore(dialect), shared: false, eraseRemoved: undefined },
          { retention: "12 hours" }
        )
        const account = Effect.gen(function* () {
          yield* Effect.all([Note.receive, Note.receive, Ask.next(() => Effect.void), Ask.next(() => Effect.void)])
          yield* Effect.andThen(
            Stage.set("paid"),
            Work.execute("account", { limit: { concurrency: 1, key: `${Date.now()}` } })
          )
          return yield* Account.continueAsNew()
        })
        const handlers = [
          server.implement(Partner),
          Work.implement((what) => Effect.sync(() => void done[what]++)),
          Import.implement(() => Work.execute("import")),
          Invoice.implement(() => Work.execute("invoice")),
          Account.implement(() => account),
          Schedules.make("invoices", { cron: "0 3-23/6 * * *", workflow: Invoice, payload: () => undefined }),
          Partner.watch("orders", {
            path: "/out",
            every: "3 hours",
            ready: { stableFor: 5000 },
            workflow: Import,
            payload: ({ path }) => path,
            onSuccess: "remove"
          })
        ]
        const oneRound = Effect.fnUntraced(function* (key) {
          server.put(`/out/${key}.csv`, "text")
          yield* Effect.all([Note.send("account"), Note.send("account", undefined, { key })])
          yield* Effect.all([Ask.execute("account"), Ask.execute("account", undefined, { key })])
          yield* Effect.sleep("6 hours")
          return yield* sizesOf(dialect)
        })
        /** A month is compressed into eight rounds, and has a deploy. It gives the most that each table has held. */
        const oneMonth = Effect.fnUntraced(function* (month) {
          yield* startWorker(handlers)
          const rounds = yield* Effect.forEach(Array(8), (_, round) => oneRound(String(100 + 8 * month + round)))
          const most = (name, measure) => Math.max(...rounds.map((sizes) => sizes[name][measure]))
          return Record.map(Tables.all, (_, name) => ({ rows: most(name, "rows"), bytes: most(name, "bytes") }))
        }, Effect.scoped)
        const year = Effect.andThen(
          Account.start(undefined, { id: "account" }),
          Effect.forEach(Array(12), (_, month) => oneMonth(month))
        )
        const months = yield* Effect.provideService(year, Engine, engine)
        expect(done).toEqual({ import: 96, invoice: 96, account: 96 })
        // The second month is the first with a past worker on record. Positions and times gain digits.
        const grown = Record.filter(
          months[11],
          ({ bytes, rows }, name) => rows > months[1][name].rows || bytes > 1.05 * months[1][name].bytes
        )
        expect(grown).toEqual({})
      })
    )
  )
)
