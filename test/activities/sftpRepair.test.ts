// A run that is resumed after its transfer has failed, and has been cleared up.
import { readdirSync, readFileSync, rmSync } from "node:fs"
import { Effect, Layer, Option } from "effect"
import { Engine, RetryPolicy, Runs, Worker, Workflow } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import { afterAll, beforeAll, expect, it } from "vitest"
import { deliver } from "../../src/activities/transfer/deliver.ts"
import { localVolume } from "../../src/activities/transfer/localVolume.ts"
import { bytesSource } from "../../src/activities/transfer/sources.ts"
import { Bank, platform } from "../support/clients.ts"
import { folderWith } from "../support/files.ts"
import { startSshd } from "../support/sshd.ts"
import { denied, die, first, loseReply, setUp } from "./scriptedSftp.ts"

let sshd
beforeAll(async () => void (sshd = await startSshd()))
afterAll(() => sshd.stop())

const Send = Workflow.make("Send")

/** Lets a call fail its run, mends the cause, and resumes. */
const failAndResume = (login, call, mend = () => {}) => {
  const worker = Worker.layer({
    handlers: [Send.implement(() => Effect.asVoid(call)), NodeSftp.implement(Bank, login)]
  })
  const program = Effect.gen(function* () {
    yield* Effect.flip(Send.execute(undefined, { id: "run" }))
    mend()
    yield* Runs.resume("run")
    yield* Send.execute(undefined, { id: "run" })
  })
  return Effect.runPromise(Effect.provide(program, Layer.provideMerge(worker, [Engine.layerMemory, platform])))
}

it.each(["upload", "download"])("%s delivers a file whose name was taken", async (operation) => {
  const [from, to] = [folderWith({ a: "new" }), folderWith({ a: "old" })]
  await failAndResume(sshd.options, Bank[operation]({ from: `${from}/a`, to: `${to}/a` }), () => {
    expect(readdirSync(to)).toEqual(["a"])
    rmSync(`${to}/a`)
  })
  expect({ files: readdirSync(to), text: readFileSync(`${to}/a`, "utf8") }).toEqual({ files: ["a"], text: "new" })
})

it.each(["uploadFolder", "downloadFolder"])(
  "%s delivers the files that a failure had interrupted",
  async (operation) => {
    const names = Array.from({ length: 200 }, (_, n) => `${100 + n}`)
    const [from, to] = [folderWith(Object.fromEntries(names.map((name) => [name, name]))), folderWith({ 200: "x" })]
    await failAndResume(sshd.options, Bank[operation]({ from, to }), () => rmSync(`${to}/200`))
    expect(readdirSync(to).map((name) => `${name}=${readFileSync(`${to}/${name}`)}`)).toEqual(
      names.map((name) => `${name}=${name}`)
    )
  }
)

it.each([
  ["was refused", ({ refuse }) => refuse(denied), ["/copy"]],
  ["never arrived", die, ["/copy"]],
  ["worked without an answer, and the file was taken", loseReply, []]
])("delivers once if its rename %s", async (_, fault, names) => {
  const server = await setUp({ RENAME: first(fault) }, {})
  await failAndResume(server.login, server.upload({ retry: RetryPolicy.none }), () => server.files.delete("/copy"))
  expect(server.names()).toEqual(names)
})

it.each([
  [{}, "DELIVERY_UNKNOWN"],
  [{ a: "new" }, 3]
])("takes a rename of the first release for done only if the file is there: %j", async (files, result) => {
  const checkpoint = { bytes: 3, stage: "renaming", tag: "0123456789abcdef", generation: 1, since: 1 }
  const attempt = { checkpoint: Option.some(checkpoint), heartbeat: () => Effect.void, ownerKeys: ["key"] }
  const destination = { to: `${folderWith(files)}/a` }
  const delivery = deliver({ source: bytesSource(Buffer.from("new")), target: localVolume, destination, attempt })
  const outcome = Effect.match(delivery, { onSuccess: ({ bytes }) => bytes, onFailure: ({ code }) => code })
  expect(await Effect.runPromise(Effect.provide(outcome, platform))).toBe(result)
})
