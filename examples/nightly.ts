// Every night, each file in an SFTP inbox gets a child that posts its rows to a rate-limited API and archives it.
import { DateTime, Effect, FileSystem, Predicate, Schema, Stream } from "effect"
import { Activity, RestClient, Schedules, Sftp, Workflow } from "effect-pulse"
import * as Csv from "effect-pulse/Csv"

export const Partner = Sftp.make("partner", { limit: { concurrency: 2 } })
export const Crm = RestClient.make("crm", { honoursIdempotencyKeys: true, limit: { ratePerSecond: 10 } })

const Row = Schema.Struct({ email: Schema.String, plan: Schema.String })
const MakeFolder = Activity.make("MakeFolder", { success: Schema.String })
const ReadRows = Activity.make("ReadRows", { payload: Schema.String, success: Schema.Array(Row) })
const RemoveFolder = Activity.make("RemoveFolder", { payload: Schema.String })

const ImportFile = Workflow.make("ImportFile", {
  payload: { day: Schema.String, name: Schema.String },
  success: Schema.Int
})
export const Nightly = Workflow.make("Nightly", { payload: { day: Schema.String }, success: Schema.Int })

/** These steps share a local folder. If their worker goes, so does the folder, and they start over on another. */
const fetchRows = (name: string) =>
  Effect.acquireUseRelease(
    MakeFolder.execute(),
    (folder) =>
      Effect.andThen(
        Partner.download({ from: `inbox/${name}`, to: `${folder}/rows.csv` }),
        ReadRows.execute(`${folder}/rows.csv`)
      ),
    (folder) => Effect.ignore(RemoveFolder.execute(folder))
  ).pipe(Workflow.onOneWorker, Effect.retry({ while: Predicate.isTagged("WorkerLostError"), times: 3 }))

/** A bad row fails its file before any row is posted, and the file stays in the inbox. */
const readRows = (bytes: Uint8Array) => Stream.make(bytes).pipe(Csv.parseWhole(Row), Stream.runCollect)

export const handlers = [
  Schedules.make("nightly", {
    workflow: Nightly,
    cron: "0 2 * * *",
    timeZone: "Europe/Berlin",
    payload: (tick) => ({ day: DateTime.formatIsoDate(tick) })
  }),
  Nightly.implement(
    Effect.fnUntraced(function* ({ day }) {
      const files = yield* Partner.list({ path: "inbox", pattern: "*.csv" })
      const counts = yield* Effect.forEach(
        files,
        ({ name }) => ImportFile.execute({ day, name }, { id: `import:${day}:${name}` }),
        { concurrency: 10 }
      )
      return counts.reduce((sum, count) => sum + count, 0)
    })
  ),
  ImportFile.implement(
    Effect.fnUntraced(function* ({ day, name }) {
      const rows = yield* fetchRows(name)
      yield* Effect.forEach(rows, (body) => Crm.post("/contacts", { body }), { concurrency: 10, discard: true })
      yield* Partner.rename({ from: `inbox/${name}`, to: `archive/${day}-${name}` })
      return rows.length
    })
  ),
  MakeFolder.implement(() => FileSystem.FileSystem.use((fs) => fs.makeTempDirectory())),
  ReadRows.implement((path) => FileSystem.FileSystem.use((fs) => Effect.flatMap(fs.readFile(path), readRows))),
  RemoveFolder.implement((folder) =>
    FileSystem.FileSystem.use((fs) => fs.remove(folder, { recursive: true, force: true }))
  )
]
