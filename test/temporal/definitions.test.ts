import { Effect } from "effect"
import { expect, inject, it } from "vitest"
import { makeKeyring } from "../../src/encryption/Keyring.ts"
import { publish } from "../../src/temporal/operating/definitions.ts"
import { idOf } from "../../src/temporal/reading/definitionVersions.ts"
import { connect } from "../../src/temporal/connection/link.ts"

it("lists each of the workers that publish the same definitions at once", async () => {
  const [identities, version] = [[..."abcd"], { taskList: "started together", catalog: "[]" }]
  const program = Effect.gen(function* () {
    const endpoint = { address: inject("temporalAddress"), tls: false }
    const link = yield* connect(endpoint, "default", yield* makeKeyring(undefined))
    yield* Effect.forEach(identities, (identity) => publish(link, { ...version, identity }), { concurrency: 4 })
    return yield* link.call(() => link.plain.schedule.getHandle(idOf(version)).describe())
  })
  const { action, state } = await Effect.runPromise(Effect.scoped(program))
  const workers = action.args[0].workers.map(({ identity }) => identity).sort()
  expect({ workers, paused: state.paused }).toEqual({ workers: identities, paused: true })
})
