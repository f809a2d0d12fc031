// Transfers are tuned through ssh2's private fields, which a release may change.
import { readFileSync } from "node:fs"
import { afterAll, beforeAll, expect, it } from "vitest"
import { folderWith, hash, noise } from "../support/files.ts"
import { runPatched } from "../support/patched.ts"
import { startSshd } from "../support/sshd.ts"

let sshd
beforeAll(async () => void (sshd = await startSshd()))
afterAll(() => sshd.stop())

const content = noise(3 * 1024 * 1024 + 17)

/** Uploads over an existing file, downloads it again, and prints which tunings it saw at work. */
const roundTrip = (folder) => `
  import * as NodeFileSystem from "@effect/platform-node/NodeFileSystem"
  import * as Effect from "effect/Effect"
  import * as Activity from "effect-pulse/Activity"
  import * as NodeSftp from "effect-pulse/NodeSftp"
  import * as Sftp from "effect-pulse/Sftp"
  import Protocol from "ssh2/lib/protocol/Protocol.js"
  import { SFTP } from "ssh2/lib/protocol/SFTP.js"

  const tuned = { joinsRequests: false, freesPackets: false, reusesReplyBuffer: false, widensWindow: false }
  let copied = 0
  const spy = ({ prototype }, name, see) => {
    const real = prototype[name]
    prototype[name] = function (...args) {
      see(this, ...args)
      return real.apply(this, args)
    }
  }
  spy(ArrayBuffer, "transfer", () => (tuned.freesPackets = true))
  spy(SFTP, "open", (sftp) => (tuned.reusesReplyBuffer = !!Object.getOwnPropertyDescriptor(sftp, "_pkt")?.get))
  spy(SFTP, "close", (sftp) => (tuned.joinsRequests = Object.hasOwn(sftp._protocol ?? {}, "channelData")))
  spy(SFTP, "write", (_sftp, _handle, _data, _offset, length) => (copied += length))
  spy(Protocol, "channelWindowAdjust", (_, _id, amount) => (tuned.widensWindow ||= amount === 2 ** 30))

  const Bank = Sftp.make("bank", { retry: { maxAttempts: 0 } })
  const folder = ${JSON.stringify(folder)}
  await Effect.all([
    Bank.upload({ from: folder + "/a", to: folder + "/b", overwrite: true, fsync: true }),
    Bank.download({ from: folder + "/b", to: folder + "/c" })
  ]).pipe(
    Effect.provide(Activity.layerLocal([NodeSftp.implement(Bank, ${JSON.stringify(sshd.options)})])),
    Effect.provide(NodeFileSystem.layer),
    Effect.runPromise
  )
  console.log(JSON.stringify({ ...tuned, skipsCopies: copied < ${content.length} }))`

const all = { joinsRequests: true, freesPackets: true, reusesReplyBuffer: true, widensWindow: true, skipsCopies: true }
const none = {
  joinsRequests: false,
  freesPackets: false,
  reusesReplyBuffer: false,
  widensWindow: false,
  skipsCopies: false
}
const renamed = (names) => [[new RegExp(`\\b(${names.replaceAll(" ", "|")})\\b`, "g"), "$1Renamed"]]

it.each([
  ["is as installed", [], all],
  ["keeps its protocol elsewhere", renamed("_protocol _pkt"), none],
  [
    "has renamed its other private fields",
    renamed("allocPacket _onPayload _pktLen _writeReqid _maxReadLen _extensions _isOpenSSH"),
    none
  ],
  ["records its requests in another way", renamed("cb"), { ...all, skipsCopies: false }]
])("moves a file whole, with the tunings that fit, when ssh2 %s", async (_, edits, tunings) => {
  const folder = folderWith({ a: content, b: "old" })
  expect(await runPatched("ssh2", edits, roundTrip(folder))).toEqual(tunings)
  expect(hash(readFileSync(`${folder}/c`))).toBe(hash(content))
})
