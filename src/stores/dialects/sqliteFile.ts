// Checks and prepares a SQLite file before a store uses it.
import * as SqliteClient from "@effect/sql-sqlite-node/SqliteClient"
import * as Effect from "effect/Effect"
import * as Reactivity from "effect/reactivity/Reactivity"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import { appendFileSync, existsSync, statfsSync, statSync } from "node:fs"
import { dirname } from "node:path"
import { StoreError } from "../../runtime/model/WorkflowError.ts"

/** Marks a file as effect-pulse's: "Puls" in ASCII. */
export const applicationId = 0x50756c73

/** Opens a connection that never waits for a lock. */
export const connect = (filename: string, readonly: boolean): Effect.Effect<SqlClient, SqlError, Scope.Scope> =>
  Effect.provideServiceEffect(
    SqliteClient.make({ filename, readonly, disableWAL: true, busyTimeout: 0 }),
    Reactivity.Reactivity,
    Reactivity.make
  )

/** The format of a file, or 0 if it is empty. It only reads, so that someone else's file stays as it is. */
export const readFormat = Effect.fnUntraced(function* (name: string, filename: string, create: boolean) {
  if (create && !existsSync(dirname(filename)))
    return yield* new StoreError({ message: `${name} cannot be made: its folder does not exist.` })
  if (!existsSync(filename)) return 0
  if (statSync(filename).isDirectory()) return yield* new StoreError({ message: `${name} is a folder.` })
  const sql = yield* connect(filename, true)
  const [found] = yield* sql<{ id: number; tables: number; ours: number }>`SELECT
    (SELECT application_id FROM pragma_application_id) AS id, count(*) AS tables,
    count(*) FILTER (WHERE name = 'pulse_migrations') AS ours FROM sqlite_schema`
  if (found!.id !== applicationId && (found!.id !== 0 || found!.tables > 0)) {
    return yield* new StoreError({
      message: `${name} is the database of another program. Give effect-pulse a file of its own.`
    })
  }
  if (found!.ours === 0) return 0
  return (
    (yield* sql<{ version: number | null }>`SELECT max(migration_id) AS version FROM pulse_migrations`)[0]!.version ?? 0
  )
}, Effect.scoped)

/** Creates a missing file that only its owner can read. SQLite gives the `-wal` and `-shm` files the same mode. */
export const createPrivately = (filename: string): Effect.Effect<void, Error> =>
  Effect.try(() => {
    // Closing a descriptor drops all of a process's locks on its file, so a file that exists is not touched.
    if (filename !== ":memory:" && !existsSync(filename)) appendFileSync(filename, "", { mode: 0o600 })
  })

/** SQLite fixed the WAL-reset bug in 3.51.3, with backports in 3.44.6 and 3.50.7. */
const hasWalResetBug = (version: string): boolean => {
  const [major = 0, minor = 0, patch = 0] = version.split(".").map(Number)
  return major === 3 && minor <= 51 && patch < ({ 44: 6, 50: 7, 51: 3 }[minor] ?? Infinity)
}

/** The types that `statfs` gives on Linux for NFS, SMB, CIFS, SMB2 and Ceph. */
const networkFileSystems = [0x6969, 0x517b, 0xff534d42, 0xfe534d42, 0x00c36400]

/**
 * Why two connections to one file could lose commits, with the fix. The risk is the same for two threads as for two
 * processes.
 */
export const riskOfSharing = (version: string, fileSystem: number | undefined): string | undefined => {
  if (hasWalResetBug(version))
    return `This Node.js has SQLite ${version}, whose WAL-reset bug can lose commits in a shared file. Use a Node.js with SQLite 3.51.3 or newer, such as 22.22.3 or 24.15.`
  if (fileSystem !== undefined && networkFileSystems.includes(fileSystem))
    return "It is on a network file system, where a shared file can lose commits. Move it to a local disk, or use PostgreSQL."
  return undefined
}

/** `riskOfSharing` for a file and the SQLite of this process. */
export const findRiskOfSharing = Effect.fnUntraced(function* (filename: string) {
  const sql = yield* connect(":memory:", false)
  const [library] = yield* sql<{ version: string }>`SELECT sqlite_version() AS version`
  const path = [filename, dirname(filename)].find(existsSync)
  return riskOfSharing(
    library!.version,
    path === undefined ? undefined : yield* Effect.try(() => statfsSync(path).type)
  )
}, Effect.scoped)
