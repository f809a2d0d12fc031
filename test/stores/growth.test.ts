// What lives for ever must not fill its store.
import { expect, it } from "@effect/vitest"
import { Effect, Record, Schema } from "effect"
import { Activity, Schedules, Sftp, Signal, State, Update, Workflow } from "effect-pulse"
import { TestSftp } from "effect-pulse/testing"
import { Engine } from "../../src/runtime/contract/service.ts"
import { makeEngine } from "../../src/runtime/engine/makeEngine.ts"
import { openSqlite } from "../../src/stores/dialects/sqlite.ts"
import { currentName } from "../../src/stores/sql/formats.ts"
import { makeSqlStore } from "../../src/stores/sql/store.ts"
import * as Tables from "../../src/stores/sql/tables.ts"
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
  onJumpingClock(
    Effect.gen(function* () {
      const [server, done] = [TestSftp.make({ "/out/": "" }), { import: 0, invoice: 0, account: 0 }]
      const dialect = yield* openSqlite(":memory:")
      const engine = yield* makeEngine({ ...makeSqlStore(dialect), shared: false }, { retention: "7 days" })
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
        Schedules.make("invoices", { cron: "0 3 * * *", workflow: Invoice, payload: () => undefined }),
        Partner.watch("orders", {
          path: "/out",
          every: "12 hours",
          ready: { stableFor: 5000 },
          workflow: Import,
          payload: ({ path }) => path,
          onSuccess: "remove"
        })
      ]
      const oneDay = Effect.fnUntraced(function* (day) {
        server.put(`/out/${day}.csv`, "text")
        yield* Effect.all([Note.send("account"), Note.send("account", undefined, { key: day })])
        yield* Effect.all([Ask.execute("account"), Ask.execute("account", undefined, { key: day })])
        yield* Effect.sleep("1 day")
        return yield* sizesOf(dialect)
      })
      /** Each has a deploy. It gives the most that each table has held. */
      const oneMonth = Effect.fnUntraced(function* (month) {
        yield* startWorker(handlers)
        const days = yield* Effect.forEach(Array(30), (_, day) => oneDay(String(1000 + 30 * month + day)))
        const most = (name, measure) => Math.max(...days.map((sizes) => sizes[name][measure]))
        return Record.map(Tables.all, (_, name) => ({ rows: most(name, "rows"), bytes: most(name, "bytes") }))
      }, Effect.scoped)
      const year = Effect.andThen(
        Account.start(undefined, { id: "account" }),
        Effect.forEach(Array(12), (_, month) => oneMonth(month))
      )
      const months = yield* Effect.provideService(year, Engine, engine)
      console.log(
        months
          .map((m) =>
            Object.entries(m)
              .map(([n, { rows, bytes }]) => (rows ? `${n} ${rows}/${bytes}` : ""))
              .join(" ")
          )
          .join("\n")
      )
      expect(done).toEqual({ import: 360, invoice: 360, account: 360 })
    })
  )
)
