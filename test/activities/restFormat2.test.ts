// Runs and attempts that format 2 has stored keep the rules that they began under.
import { expect, it } from "@effect/vitest"
import { Effect, Schema, Stream } from "effect"
import { Activity, RestClient, Workflow } from "effect-pulse"
import { TestRest } from "effect-pulse/testing"
import { exactly, startWorker, withEngine } from "../support/world.ts"

const Api = RestClient.make("api", { retry: exactly(10_000) })
const Flow = Workflow.make("Flow", { success: Schema.Json })

/** A store that rewrites every text in its writes. */
const rewriting = (rewrite) => ({
  wrap: (store) => {
    const inTexts = (_, value) => (typeof value === "string" ? rewrite(value) : value)
    return { ...store, commit: (writes) => store.commit(JSON.parse(JSON.stringify(writes), inTexts)) }
  }
})

it.effect("lets a run of format 2 make the calls that are now refused", () =>
  withEngine(
    function* () {
      const Local = Activity.make("Local", { success: Schema.Int })
      const local = Effect.provide(Local.execute(), Activity.layerLocal([Local.implement(() => Effect.succeed(1))]))
      const call = Api.get("/", { query: { api_key: "plum", id: 2 ** 53 }, note: "unknown" })
      const run = yield* Flow.start()
      yield* startWorker([
        TestRest.implement(Api, ({ query }) => ({ body: query })),
        Flow.implement(() => Effect.all({ local, query: Effect.map(call, ({ body }) => body) }))
      ])
      expect(yield* run.result).toEqual({ local: 1, query: { api_key: "plum", id: "9007199254740992" } })
    },
    rewriting((text) => text.replace(/"format":\d+,/, ""))
  )
)

it.effect("pages in a run of format 2 with the requests and the error that it had then, also on replay", () =>
  withEngine(
    function* () {
      const asked = []
      const pages = Api.pages("/items", { next: () => ({ url: "?page=2" }) })
      const handlers = [
        TestRest.implement(Api, ({ url }) => ({ body: [asked.push(url.pathname + url.search)] })),
        Flow.implement(() =>
          Effect.flip(Stream.runDrain(pages)).pipe(
            Effect.tap(() => Effect.sleep("1 hour")),
            Effect.map(({ code }) => code)
          )
        )
      ]
      const run = yield* Flow.start()
      const first = yield* startWorker(handlers)
      yield* Effect.andThen(Effect.sleep("1 minute"), first.stop)
      yield* startWorker(handlers)
      expect({ code: yield* run.result, asked }).toEqual({ code: "PAGE_LOOP", asked: ["/items", "/?page=2"] })
    },
    rewriting((text) => text.replace(/"format":\d+,/, ""))
  )
)

it.effect("repeats a POST that format 2 has scheduled, but not the next one", () =>
  withEngine(
    function* () {
      const sent = []
      const post = (path) => Effect.match(Api.post(path), { onSuccess: () => "sent", onFailure: ({ code }) => code })
      const flow = Flow.implement(() => Effect.all([post("/old"), post("/new")]))
      const first = yield* startWorker([flow])
      const run = yield* Flow.start()
      yield* Effect.andThen(Effect.sleep(1000), first.stop)
      yield* startWorker([
        flow,
        TestRest.implement(Api, ({ attempt, path }) => (sent.push(path), { status: attempt < 3 ? 502 : 200 }))
      ])
      expect({ codes: yield* run.result, sent }).toEqual({
        codes: ["sent", "OUTCOME_UNKNOWN"],
        sent: ["/old", "/old", "/old", "/new"]
      })
    },
    rewriting((text) => (text.includes("/old") ? text.replace(',"nonIdempotent":true', "") : text))
  )
)

it.effect("counts inner calls from 1 after a checkpoint that was stored without their keys", () =>
  withEngine(
    function* () {
      const Import = Activity.make("Import", { checkpoint: Schema.Int, retry: exactly(10_000) })
      const Book = Activity.make("Book")
      const keys = []
      const handlers = [
        Book.implement((_, { idempotencyKey }) => Effect.sync(() => void keys.push(idempotencyKey))),
        Import.implement((_, { checkpoint, heartbeat }) =>
          checkpoint._tag === "Some"
            ? Book.execute()
            : Effect.all([Book.execute(), heartbeat(1), Effect.fail({ status: 503 })])
        )
      ]
      const first = yield* startWorker(handlers)
      const job = yield* Import.start()
      yield* Effect.andThen(Effect.sleep(1000), first.stop)
      yield* startWorker(handlers)
      yield* job.result
      expect(keys).toEqual([expect.stringMatching(/-1$/), keys[0]])
    },
    rewriting((text) => text.replace(/\{"value":1,"\$innerKeys":.*?"next":\[[^\]]*\]\}\}/, "1"))
  )
)
