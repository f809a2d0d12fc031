import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Schedule } from "effect"
import { TaskList } from "effect-pulse"
import * as Sqlite from "effect-pulse/Sqlite"
import { cancel, Mail, progress, send } from "../examples/campaign.ts"
import { folderWith } from "./support/files.ts"

const readers = (length) => Array.from({ length }, (_, index) => `reader${index}@example.com`)
const onSqlite = (effect) => Effect.provide(effect, Sqlite.layer({ filename: `${folderWith()}/campaigns.db` }))

/** Sends a campaign, and pauses it after its thousandth mail. Gives the sending fiber once the mails under way are stored. */
const sendAndPause = Effect.fnUntraced(function* (addresses, inboxes) {
  const [reached, paused] = [yield* Deferred.make(), yield* Deferred.make()]
  const mailer = Mail.implement(({ to }) =>
    inboxes.push(to) < 1000 ? Effect.void : Effect.andThen(Deferred.succeed(reached, undefined), Deferred.await(paused))
  )
  const sending = yield* Effect.forkChild(send("spring", addresses, mailer))
  yield* Deferred.await(reached)
  yield* TaskList.pause("spring")
  const begun = inboxes.length
  yield* Deferred.succeed(paused, undefined)
  const now = yield* Effect.repeat(progress("spring"), {
    schedule: Schedule.spaced(20),
    until: ({ waiting }) => waiting <= addresses.length - begun
  })
  expect(now).toEqual({ waiting: addresses.length - begun, sent: begun, failed: 0, cancelled: 0 })
  return sending
})

it.live("sends each of 50,000 mails once, through a pause", () =>
  Effect.gen(function* () {
    const [addresses, inboxes] = [readers(50_000), []]
    const sending = yield* sendAndPause(addresses, inboxes)
    yield* TaskList.unpause("spring")
    expect(yield* Fiber.join(sending)).toEqual({ waiting: 0, sent: 50_000, failed: 0, cancelled: 0 })
    expect({ mails: inboxes.length, readers: new Set(inboxes).size }).toEqual({ mails: 50_000, readers: 50_000 })
  }).pipe(onSqlite)
)

it.live("sends no more mails once it is cancelled, not even if it is sent again", () =>
  Effect.gen(function* () {
    const [addresses, inboxes] = [readers(2000), []]
    const sending = yield* sendAndPause(addresses, inboxes)
    const sent = inboxes.length
    yield* cancel("spring")
    yield* TaskList.unpause("spring")
    const final = { waiting: 0, sent, failed: 0, cancelled: 2000 - sent }
    expect(yield* Fiber.join(sending)).toEqual(final)
    const mailer = Mail.implement(({ to }) => Effect.sync(() => void inboxes.push(to)))
    expect(yield* send("spring", addresses, mailer)).toEqual(final)
    expect(inboxes).toHaveLength(sent)
  }).pipe(onSqlite)
)
