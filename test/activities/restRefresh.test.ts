// Refresh tokens, against a server that revokes a whole family of tokens when it sees one of them twice.
import { PgClient } from "@effect/sql-pg"
import { Effect, Fiber, Layer, Logger, ManagedRuntime, Redacted } from "effect"
import { Activity, RestClient } from "effect-pulse"
import * as NodeRest from "effect-pulse/NodeRest"
import { SqlClient } from "effect/sql"
import { TestClock } from "effect/testing"
import { describe, expect, inject, it, onTestFinished } from "vitest"
import { failureOf, withNodeApi } from "../support/clients.ts"
import { httpServer, json } from "../support/sockets.ts"
import { newSchema } from "../support/stores.ts"
import { exactly } from "../support/world.ts"

const Api = RestClient.make("api", { retry: exactly(0) })

/** A token is `refresh.FAMILY.N`. `around` decides what becomes of a token request. */
const provider = async ({ around = (answer) => answer(), life = 3600, onUse } = {}) => {
  const [newest, revoked, sent] = [{}, [], []]
  const tokens = await httpServer((response, { body }, count) => {
    const token = new URLSearchParams(String(body)).get("refresh_token")
    const [, family, number] = token.split(".")
    sent.push(token)
    const rotate = () => {
      if (Number(number) !== (newest[family] ?? 0) || revoked.includes(family)) return void revoked.push(family)
      const next = `${family}.${(newest[family] = Number(number) + 1)}`
      return { access_token: `access.${next}`, refresh_token: `refresh.${next}`, expires_in: life }
    }
    const answer = (grant = rotate()) => json(response, grant ?? { error: "invalid_grant", token }, grant ? 200 : 400)
    around(answer, { count, response, rotate })
  })
  const api = await httpServer(async (response, { headers }) => {
    const [, family, number] = headers.authorization.split(".")
    await onUse?.(family, Number(number))
    json(response, { family }, revoked.includes(family) ? 401 : 200)
  })
  const optionsFor = (refreshToken, more) => ({
    baseUrl: api.url,
    auth: { oauth2: { tokenUrl: tokens.url, clientId: "id", clientSecret: "secret", refreshToken, ...more } }
  })
  return { api, tokens, revoked, sent, optionsFor }
}

const inMemory = (token = "refresh.a.0") => {
  const cell = { token, store: (replace) => Effect.sync(() => (cell.token = replace(cell.token))) }
  return cell
}

const workerOf = (options, services = Layer.empty) => {
  const runtime = ManagedRuntime.make(
    Layer.provideMerge(Activity.layerLocal([NodeRest.implement(Api, options)]), services)
  )
  onTestFinished(() => runtime.dispose())
  return runtime
}

describe("on a row of PostgreSQL", () => {
  const database = () => PgClient.layer({ url: Redacted.make(inject("postgresUrl")), maxConnections: 2 })
  const setUp = async (tenants, behaviour) => {
    const [table, admin] = [newSchema(), ManagedRuntime.make(database())]
    const query = (text, values) => admin.runPromise(SqlClient.SqlClient.use((sql) => sql.unsafe(text, values)))
    onTestFinished(() => query(`DROP TABLE ${table}`).then(() => admin.dispose()))
    await query(`CREATE TABLE ${table} (tenant text PRIMARY KEY, token text NOT NULL)`)
    for (const tenant of tenants) await query(`INSERT INTO ${table} VALUES ($1, $2)`, [tenant, `refresh.${tenant}.0`])
    const stored = async (tenant) => (await query(`SELECT token FROM ${table} WHERE tenant = $1`, [tenant]))[0].token
    const server = await provider(behaviour?.(stored))
    const options = Effect.fnUntraced(function* (tenant) {
      const sql = yield* SqlClient.SqlClient
      return server.optionsFor(
        Effect.fnUntraced(function* (replace) {
          const [row] = yield* sql`SELECT token FROM ${sql(table)} WHERE tenant = ${tenant} FOR UPDATE`
          yield* sql`UPDATE ${sql(table)} SET token = ${replace(row.token)} WHERE tenant = ${tenant}`
        }, sql.withTransaction)
      )
    })
    return { ...server, stored, newWorker: () => workerOf(options, database()) }
  }

  it("four workers use each token of two tenants once, and store it before its access token", async () => {
    const early = []
    const { newWorker, revoked, sent, stored } = await setUp(["a", "b"], (stored) => ({
      life: 0,
      onUse: async (family, number) => Number((await stored(family)).split(".")[2]) < number && early.push(number)
    }))
    const calls = Effect.forEach([..."abababab"], (tenant) => Api.for(tenant).get("/"), { concurrency: 4 })
    const replies = await Promise.all(Array.from({ length: 4 }, () => newWorker().runPromise(calls)))
    expect(replies.map((each) => each.map(({ body }) => body.family).join(""))).toEqual(Array(4).fill("abababab"))
    expect({ revoked, early, repeats: sent.length - new Set(sent).size }).toEqual({
      revoked: [],
      early: [],
      repeats: 0
    })
    expect(await stored("a")).toBe(`refresh.a.${sent.filter((token) => token.includes(".a.")).length}`)
  })

  it("a new token stays when the caller's own transaction is rolled back", async () => {
    const { newWorker, stored } = await setUp(["a"])
    const failing = Effect.andThen(Api.for("a").get("/"), Effect.fail("rollback"))
    await failureOf(newWorker().runPromise(SqlClient.SqlClient.use((sql) => sql.withTransaction(failing))))
    expect(await stored("a")).toBe("refresh.a.1")
  })
})

describe("a refresh", () => {
  const call = (server, cell, more) => withNodeApi(server.optionsFor(cell.store, more), Api.get("/"))
  const held = async () => {
    const arrival = Promise.withResolvers()
    const server = await provider({ around: (answer, { count }) => (count === 1 ? arrival.resolve(answer) : answer()) })
    return { server, cell: inMemory(), arrived: arrival.promise }
  }

  it("is finished after its attempt is interrupted, and serves the next call", async () => {
    const { arrived, cell, server } = await held()
    const worker = workerOf(server.optionsFor(cell.store))
    const fiber = worker.runFork(Api.get("/"))
    const answer = await arrived
    await Effect.runPromise(Fiber.interrupt(fiber))
    answer()
    await worker.runPromise(Api.get("/"))
    expect({ sent: server.sent, stored: cell.token }).toEqual({ sent: ["refresh.a.0"], stored: "refresh.a.1" })
  })

  it("holds up a shutdown until its token is stored", async () => {
    const { arrived, cell, server } = await held()
    const worker = workerOf(server.optionsFor(cell.store))
    worker.runFork(Api.get("/"))
    const answer = await arrived
    const stopped = worker.dispose()
    setTimeout(answer, 50)
    await stopped
    expect(cell.token).toBe("refresh.a.1")
  })

  it("leaves a token that the user has stored in the meantime", async () => {
    const { arrived, cell, server } = await held()
    const done = call(server, cell)
    const answer = await arrived
    cell.token = "refresh.b.0"
    answer()
    await done
    expect(cell.token).toBe("refresh.b.0")
  })

  it.each([
    ["a reset", (response) => response.destroy()],
    ["a 502", (response) => json(response, {}, 502)]
  ])("is not repeated after %s, by any worker, until there is a new token", async (_, lose) => {
    const around = (answer, { count, response, rotate }) => (count === 1 ? (rotate(), lose(response)) : answer())
    const [server, cell] = [await provider({ around }), inMemory()]
    for (const error of [await failureOf(call(server, cell)), await failureOf(call(server, cell))])
      expect(error).toMatchObject({
        code: "REFRESH_UNANSWERED",
        message: expect.stringContaining("Authorise the app again")
      })
    cell.token = "refresh.b.0"
    await call(server, cell)
    expect(server.sent).toEqual(["refresh.a.0", "refresh.b.0"])
  })

  it.each([
    ["a 503", (response) => json(response, {}, 503), {}],
    ["a reset, with retryRefresh", (response) => response.destroy(), { retryRefresh: true }]
  ])("is repeated after %s", async (_, refuse, more) => {
    const server = await provider({
      around: (answer, { count, response }) => (count === 1 ? refuse(response) : answer())
    })
    await call(server, inMemory(), more)
    expect(server.sent).toEqual(["refresh.a.0", "refresh.a.0"])
  })

  it("sends no token that a killed worker has marked, and says so after a minute", async () => {
    const [server, cell] = [await provider(), inMemory(`pulse-refreshing-${crypto.randomUUID()}:refresh.a.0`)]
    const worker = workerOf(server.optionsFor(cell.store), TestClock.layer())
    const failed = failureOf(worker.runPromise(Api.post("/")))
    await worker.runPromise(Effect.repeat(TestClock.adjust(1000), { until: () => cell.token.includes("unanswered") }))
    expect({ code: (await failed).code, sent: server.sent }).toEqual({ code: "REFRESH_UNANSWERED", sent: [] })
  })

  it("names the fix for invalid_grant, and hides the token that the server echoes", async () => {
    const error = await failureOf(call(await provider(), inMemory("refresh.a.7")))
    expect(error).toMatchObject({
      code: "REFRESH_REFUSED",
      message:
        'The stored refresh token has expired or been revoked. Authorise the app again, and store the new refresh token. POST to tokenUrl answered 400: {"error":"invalid_grant","token":"<redacted>"}'
    })
  })

  it("names an error that comes with the status 200", async () => {
    const tokens = await httpServer((response) => json(response, { error: "bad_refresh_token" }))
    const { optionsFor, ...server } = await provider()
    const elsewhere = { ...server, optionsFor: (store) => optionsFor(store, { tokenUrl: tokens.url }) }
    expect((await failureOf(call(elsewhere, inMemory()))).message).toContain('its error is "bad_refresh_token"')
  })

  it("keeps a new token through an outage of the store, and logs no token", async () => {
    const [server, cell, logs] = [await provider(), inMemory(), []]
    const store = (replace) =>
      server.sent.length > 0 && logs.length === 0
        ? Effect.die(new Error(`No ${replace(cell.token)}`))
        : cell.store(replace)
    const logger = Logger.layer([Logger.make(({ message }) => logs.push(...message))])
    const worker = workerOf(server.optionsFor(store), Layer.merge(TestClock.layer(), logger))
    const reply = worker.runPromise(Api.get("/"))
    await expect.poll(() => server.sent.length).toBe(1)
    await worker.runPromise(Effect.repeat(TestClock.adjust(100), { until: () => cell.token === "refresh.a.1" }))
    await reply
    expect(logs).toEqual(["A refresh token waits to be stored. auth.oauth2.refreshToken has failed: No <redacted>"])
  })

  it("keeps a token that does not rotate, and sends a public client's id alone", async () => {
    const server = await provider({ around: (answer) => answer({ access_token: "access.a.0" }) })
    const cell = inMemory()
    await call(server, cell, { clientSecret: undefined })
    expect({ stored: cell.token, body: String(server.tokens.requests[0].body) }).toEqual({
      stored: "refresh.a.0",
      body: "grant_type=refresh_token&refresh_token=refresh.a.0&client_id=id"
    })
  })

  it("refuses a token in place of a store, and a store with no token", async () => {
    const server = await provider()
    expect((await failureOf(call(server, { store: "refresh.a.0" }))).code).toBe("INVALID_OPTION")
    expect((await failureOf(call(server, inMemory(null)))).code).toBe("NO_TOKEN")
  })
})
