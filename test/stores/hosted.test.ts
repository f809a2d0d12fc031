// PostgreSQL behind a pooler, with a private authority, after a failover, and with unusual defaults.
import { Clock, Effect, Layer, Redacted } from "effect"
import { Engine, Runs } from "effect-pulse"
import { generateKeyPairSync } from "node:crypto"
import { inspect } from "node:util"
import { afterAll, beforeAll, describe, expect, inject, it, onTestFinished } from "vitest"
import { openPostgres } from "../../src/stores/dialects/postgres.ts"
import { explain } from "../../src/stores/dialects/postgresErrors.ts"
import { Steps } from "../support/app.ts"
import { selfSigned } from "../support/certificate.ts"
import { failureOf } from "../support/clients.ts"
import { folderWith, noise } from "../support/files.ts"
import { clientOn, connectTo, quick, running, until, workerOn } from "../support/hosted.ts"
import { startPgBouncer, startPostgres } from "../support/postgres.ts"
import { run, succeeded } from "../support/processes.ts"
import { freePort } from "../support/ports.ts"
import { newSchema } from "../support/stores.ts"

const direct = inject("postgresUrl")

const pooler = async (size) => {
  const { stop, url } = await startPgBouncer(direct, size)
  onTestFinished(stop)
  return url
}

const withDialect = (url, use, settings = {}) =>
  openPostgres({ connection: { url: Redacted.make(url) }, schema: newSchema(), timeout: 30_000, ...settings }).pipe(
    Effect.flatMap(use),
    Effect.scoped,
    Effect.runPromise
  )

/** The three ways that a statement is sent. Each runs a SELECT of the column `ok`, and gives that. */
const ways = ({ read, transact, write }, select) => [
  Effect.map(read({ rows: select }), ({ rows }) => rows[0].ok),
  transact({ rows: select }, ({ rows }) => ({ writes: [], answer: () => rows[0].ok })),
  Effect.map(write(select), ([row]) => row.ok)
]

/** Counts how often a store is told of a change, which it also is each time that it starts to listen. */
const watching = async (url, settings) => {
  const seen = { count: 0 }
  const opened = openPostgres({ connection: { url: Redacted.make(url) }, timeout: 30_000, ...settings })
  const onlyWork = (topic) => (topic === "work" ? Effect.void : Effect.never)
  const watch = Effect.flatMap(opened, (dialect) => dialect.watch(() => seen.count++, onlyWork))
  await running(Layer.effectDiscard(watch)).run(Effect.void)
  await until(() => seen.count === 1)
  return seen
}

const aboutTheStore = ({ logs }) => logs.filter((line) => line.includes("PostgreSQL"))

describe("PgBouncer in transaction mode", () => {
  it("is left with no setting, statement, channel or lock, by a migration or by work", async () => {
    const place = { url: await pooler(1), schema: newSchema() }
    const other = connectTo(place.url)
    const state = () =>
      other(`SELECT name || '=' || setting AS found FROM pg_settings UNION ALL SELECT CAST(pg_backend_pid() AS text)
        UNION ALL SELECT name FROM pg_prepared_statements UNION ALL SELECT pg_listening_channels()
        UNION ALL SELECT mode FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()`)
    // Loading the language of our triggers adds its settings to the list, at their defaults.
    await other("DO $$ BEGIN END $$")
    const before = await state()
    const worker = workerOn(place)
    expect(await worker.run(Steps.execute([...quick, ...quick]))).toEqual([1, 1])
    await worker.run(Runs.list())
    expect(await state()).toEqual(before)
    expect(aboutTheStore(worker)).toEqual([expect.stringContaining("Set listenUrl")])
  })

  it("carries runs between processes that open a new store at once, by polling", async () => {
    const place = { url: await pooler(3), schema: newSchema() }
    const all = [clientOn(place), workerOn(place), workerOn(place)]
    await Promise.all(all.map((each) => each.run(Effect.void)))
    const results = await all[0].run(Effect.all(Array(30).fill(Steps.execute(quick)), { concurrency: 30 }))
    expect(results.flat()).toEqual(Array(30).fill(1))
    expect(all.flatMap(aboutTheStore)).toEqual(Array(3).fill(expect.stringContaining("polling")))
  })

  it("hears of another's write through listenUrl", async () => {
    const [url, schema] = [await pooler(2), newSchema()]
    const seen = await watching(url, { schema, listener: { url: Redacted.make(direct) } })
    await clientOn({ url, schema }).run(Steps.start(quick))
    await until(() => seen.count > 1)
    expect(seen.count).toBe(2)
  })

  it("warns of a listenUrl that does not work, and polls", async () => {
    const listenUrl = `postgres://me:MARKER@127.0.0.1:${await freePort()}/db`
    const worker = workerOn({ url: await pooler(2), schema: newSchema(), listenUrl })
    expect(await worker.run(Steps.execute(quick))).toEqual([1])
    expect(aboutTheStore(worker)).toEqual([expect.stringMatching(/listenUrl.*ECONNREFUSED/)])
    expect(worker.logs.join()).not.toContain("MARKER")
  })
})

describe.each([
  ["directly", async () => direct],
  ["through PgBouncer", () => pooler(2)]
])("%s", (_, reach) => {
  it("every statement has the planner's settings and the server's timeout", async () => {
    const check = (dialect) =>
      Effect.all(
        ways(
          dialect,
          dialect.sql`SELECT current_setting('statement_timeout') = '30s' AND current_setting('enable_seqscan') = 'off' AS ok`
        )
      )
    expect(await withDialect(await reach(), check)).toEqual([true, true, true])
  })

  it.each([
    ["off", "on"],
    ["remote_apply", "remote_apply"]
  ])("a role with synchronous_commit = %s commits with %s", async (given, used) => {
    const name = newSchema()
    await connectTo(direct)(
      `CREATE DATABASE ${name}`,
      `ALTER ROLE pulse IN DATABASE ${name} SET synchronous_commit = ${given}`
    )
    const check = (dialect) =>
      Effect.all(ways(dialect, dialect.sql`SELECT current_setting('synchronous_commit') AS ok`))
    expect(await withDialect((await reach()).replace(/postgres$/, name), check)).toEqual([used, used, used])
  })

  it("the server stops a statement whose client can no longer cancel it", async () => {
    const [url, schema] = [await reach(), newSchema()]
    await withDialect(url, () => Effect.void, { schema })
    // This clock never ends a sleep, so the client's own timeout stays out of it.
    const abandon = (dialect) =>
      Effect.clockWith((clock) =>
        Effect.all(ways(dialect, dialect.sql`SELECT true AS ok FROM pg_sleep(50)`).map(Effect.flip), {
          concurrency: 3
        }).pipe(Effect.provideService(Clock.Clock, Object.assign(Object.create(clock), { sleep: () => Effect.never })))
      )
    const errors = await withDialect(url, abandon, { schema, timeout: 1000 })
    expect(errors.map(({ message, permanent }) => ({ message, permanent }))).toEqual(
      Array(3).fill({ message: expect.stringContaining("statement timeout"), permanent: undefined })
    )
  })
})

describe("errors", () => {
  /** Raises an error as many times as `failures` says, and then gives true. */
  const raising = async (code, failures) => {
    const name = newSchema()
    await connectTo(direct)(
      `CREATE SEQUENCE ${name}`,
      `CREATE FUNCTION ${name}() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
        IF nextval('${name}') % ${failures + 1} > 0 THEN RAISE SQLSTATE '${code}'; END IF; RETURN true; END $$`
    )
    return (dialect) => ways(dialect, dialect.sql.unsafe(`SELECT ${name}() AS ok`))
  }

  it("tries again after a serialization failure", async () => {
    const attempts = await raising("40001", 2)
    expect(await withDialect(direct, (dialect) => Effect.all(attempts(dialect)))).toEqual([true, true, true])
  })

  it("calls a write permanent if its data is bad or too large, and never for the server's own trouble", async () => {
    const full = await raising("53100", 1)
    const write = ({ sql, table, transact }, name) =>
      transact({}, () => ({ writes: [sql`INSERT INTO ${table("limits")} VALUES (${name}, 0)`], answer: () => true }))
    const errors = await withDialect(direct, (dialect) =>
      Effect.forEach(
        [...[noise(5000).toString("hex"), "\0", null].map((name) => write(dialect, name)), full(dialect)[1]],
        Effect.flip
      )
    )
    const badOption = await failureOf(clientOn({ url: `${direct}?options=-c%20work_mem%3Dmuch` }).run(Effect.void))
    const wraparound = explain("", Object.assign(new Error(), { code: "54000", routine: "GetNewTransactionId" }))
    expect([...errors, badOption, wraparound].map(({ permanent }) => permanent === true)).toEqual([
      ...[true, true, true],
      ...[false, false, false]
    ])
  })
})

describe("a server of its own", () => {
  const [server, client, stranger] = [0, 1, 2].map(() => selfSigned(generateKeyPairSync("ed25519")))
  let postgres
  beforeAll(async () => {
    postgres = await startPostgres(["ssl=on", "ssl_ca_file=client.crt", "fsync=off"], {
      "server.crt": server.cert,
      "server.key": server.key,
      "client.crt": client.cert,
      "pg_hba.conf": [
        "host all pulse 127.0.0.1/32 trust",
        "hostssl all secure 127.0.0.1/32 trust",
        "hostssl all localhost 127.0.0.1/32 cert\n"
      ].join("\n")
    })
  })
  afterAll(() => postgres.stop())

  describe("with TLS", () => {
    // Only "pulse" may connect in clear, and "localhost" needs a client certificate.
    beforeAll(() =>
      run("psql", [postgres.url, "-c", "CREATE ROLE secure LOGIN SUPERUSER; CREATE ROLE localhost LOGIN SUPERUSER"])
    )
    const urlOf = (who, query) => {
      const files = {
        root: server.cert,
        other: stranger.cert,
        cert: client.cert,
        key: client.key,
        "a+b": server.cert,
        junk: "MARKER"
      }
      const folder = folderWith(files)
      return `postgres://${who.replace("@", ":MARKER@")}:${postgres.port}/postgres?${query.replaceAll("./", `${folder}/`)}`
    }
    const open = (who, query, tls) => clientOn({ url: urlOf(who, query), tls }).run(Runs.list())

    it.each([
      ["secure@localhost", "sslmode=verify-full&sslrootcert=./root"],
      ["secure@localhost", "sslmode=require&sslrootcert=./root"],
      ["secure@localhost", "ssl=true&sslrootcert=./root"],
      ["secure@localhost", "sslrootcert=./root"],
      ["secure@localhost", "sslrootcert=./a+b"],
      ["secure@127.0.0.1", "sslmode=verify-ca&sslrootcert=./root"],
      ["secure@127.0.0.1", "sslmode=no-verify"],
      ["localhost@localhost", "sslmode=verify-full&sslrootcert=./root&sslcert=./cert&sslkey=./key"],
      ["localhost@localhost", "sslcert=./cert&sslkey=./key&sslrootcert=./missing", { ca: server.cert }],
      ["pulse@127.0.0.1", "sslmode=disable&sslrootcert=./missing"],
      ["pulse@127.0.0.1", "sslmode=require", false],
      ["pulse@127.0.0.1", "ssl=false"]
    ])("connects as %s with %s", async (who, query, tls) => expect(await open(who, query, tls)).toEqual([]))

    it.each([
      ["pulse@localhost", "sslmode=require", "Add sslrootcert=FILE"],
      ["pulse@localhost", "ssl=true", "Add sslrootcert=FILE"],
      ["pulse@localhost", "sslmode=verify-full&sslrootcert=system", "Add sslrootcert=FILE"],
      ["pulse@localhost", "sslmode=verify-ca&sslrootcert=./other", "certificate"],
      ["pulse@127.0.0.1", "sslmode=verify-full&sslrootcert=./root", "add sslmode=verify-ca"],
      ["secure@localhost", "", "add sslmode=require"],
      ["localhost@localhost", "sslrootcert=./root", "sslcert=FILE and sslkey=FILE"],
      ["pulse@localhost", "sslrootcert=./missing", "sslrootcert in url must be the path of a file"],
      ["pulse@localhost", "sslcert=./cert", "both sslcert and sslkey"],
      ["pulse@localhost", "sslcert=./cert&sslkey=./junk", "must be PEM"],
      ["pulse@localhost", "sslmode=on", "sslmode in url must be one of"],
      ["pulse@localhost", "ssl=maybe", "ssl in url must be true, false"]
    ])("fails as %s with %s, and says what to do", async (who, query, advice) => {
      const error = await failureOf(open(who, query))
      expect(error).toMatchObject({ _tag: "StoreError", message: expect.stringContaining(advice) })
      expect(inspect(error, { depth: 9 })).not.toContain("MARKER")
    })

    it("takes the same URL in pulse", async () => {
      const url = urlOf("localhost@localhost", "sslrootcert=./root&sslcert=./cert&sslkey=./key")
      await clientOn({ url }).run(Effect.void)
      expect(await run("node", ["bin/pulse.js", "list", "--db", url])).toEqual({ ...succeeded, output: "No runs.\n" })
    })
  })

  it("names an encoding that cannot hold all text, and refuses only a new store", async () => {
    const ask = connectTo(postgres.url)
    const urlOf = (database) => postgres.url.replace(/postgres$/, database)
    await ask("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    const { message } = await failureOf(clientOn({ url: urlOf("latin") }).run(Effect.void))
    expect(message).toMatch(/encoding LATIN1.*ENCODING 'UTF8'/)

    await clientOn({ url: postgres.url, schema: "in_use" }).run(Effect.void)
    const dump = `${folderWith()}/dump.sql`
    expect(await run("pg_dump", ["--schema=in_use", "-f", dump, postgres.url])).toEqual(succeeded)
    expect(await run("psql", ["-f", dump, urlOf("latin")])).toEqual(succeeded)
    const inUse = clientOn({ url: urlOf("latin"), schema: "in_use" })
    expect({ runs: await inUse.run(Runs.list()), logs: inUse.logs }).toEqual({
      runs: [],
      logs: [expect.stringContaining("encoding LATIN1")]
    })
  })

  it("leaves a primary that has become read-only, and is unhealthy until it finds the next", async () => {
    const [place, ask] = [{ url: postgres.url, schema: newSchema() }, connectTo(postgres.url)]
    const [writer, reader] = [clientOn(place), clientOn(place)]
    const start = Effect.all(Array(5).fill(Steps.start(quick)), { concurrency: 5 })
    await Promise.all([writer.run(start), reader.run(Effect.all(Array(5).fill(Runs.list()), { concurrency: 5 }))])
    // With a spare connection from before the failover, it would listen there first, and so be counted twice.
    const connection = { url: Redacted.make(place.url), maxConnections: 1 }
    const listener = await watching(place.url, { schema: newSchema(), connection })
    await ask(
      "SET default_transaction_read_only = off",
      "ALTER SYSTEM SET default_transaction_read_only = on",
      "SELECT pg_reload_conf()"
    )
    await until(async () => !(await reader.run(Engine.health)).healthy)
    expect((await reader.run(Engine.health)).problems).toEqual([expect.stringContaining("read-only")])
    // A process that was pointed at a replica from the start may read it.
    const onReplica = clientOn(place)
    expect(await onReplica.run(Runs.list())).toHaveLength(5)
    await onReplica.close()

    // From now on new connections may write, and the old ones still may not.
    await ask("ALTER ROLE pulse SET default_transaction_read_only = off")
    await writer.run(start)
    expect({ health: await reader.run(Engine.health), logs: writer.logs }).toEqual({
      health: { healthy: true, problems: [] },
      logs: []
    })
    // The listener also polls while it reconnects, so the count may pass 2 between two looks.
    await until(() => listener.count >= 2)
  })
})
