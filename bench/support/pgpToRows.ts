// Counts the rows of one encrypted file on an SFTP server, in a process of its own.
import { Effect, Result, Schema, Stream } from "effect"
import * as Csv from "../../dist/activities/csv/Csv.js"
import * as Pgp from "../../dist/activities/pgp/Pgp.js"
import * as NodeSftp from "../../dist/activities/sftp/NodeSftp.js"
import { Activity, Sftp } from "../../dist/index.js"
import { watchMemory } from "./memory.ts"

const { key, login, path } = JSON.parse(process.argv[2])
const Partner = Sftp.make("partner")
const Row = Schema.Struct({ id: Schema.Int, reference: Schema.String })

const [peak, start] = [watchMemory(), performance.now()]
const rows = await Partner.stream({ path }).pipe(
  Pgp.decrypt({ key, signedBy: key }),
  Csv.parse(Row),
  Stream.map(Result.getOrThrow),
  Stream.runCount,
  Activity.supervise({ name: "Count", timeouts: { heartbeat: "10 seconds" }, retry: { maxAttempts: 1 } }),
  Effect.provide(Activity.layerLocal([NodeSftp.implement(Partner, login)])),
  Effect.runPromise
)
process.send({ peak: peak(), rows, seconds: (performance.now() - start) / 1000 }, () => process.disconnect())
