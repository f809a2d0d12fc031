// effect-pulse/Pgp against GnuPG.
import { randomBytes } from "node:crypto"
import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs"
import { Cause, Effect, Redacted, Stream } from "effect"
import { Activity, Classification, Sftp } from "effect-pulse"
import * as Pgp from "effect-pulse/Pgp"
import { TestSftp } from "effect-pulse/testing"
import * as OpenPgp from "openpgp"
import { afterAll, beforeAll, expect, it } from "vitest"
import { withHandlers } from "../support/clients.ts"
import { folderWith } from "../support/files.ts"
import { exactly } from "../support/world.ts"
import { startGpg } from "./gpg.ts"

const MiB = 1024 * 1024
const text = "id,name\n1,Zoë\n".repeat(200)
const passphrase = "correct horse"
let gpg, partner, stranger, locked, keys
beforeAll(() => {
  gpg = startGpg()
  ;[partner, stranger, locked] = [
    gpg.generate("partner"),
    gpg.generate("stranger"),
    gpg.generate("locked", { passphrase })
  ]
  keys = { key: gpg.privateKey, signedBy: partner.publicKey }
})
afterAll(() => gpg.stop())

const sent = (flags = "", content = text) => gpg.run(`${flags} -se -u partner@ -r test@`.trim(), content)
const inChunks = (bytes, size) =>
  Stream.fromIterable(
    Array.from({ length: Math.ceil(bytes.length / size) }, (_, n) => bytes.subarray(n * size, (n + 1) * size))
  )

/** The bytes that leave a stage, and its error. */
const outcome = async (stage, input) => {
  const chunks = []
  const error = await Effect.runPromise(
    Stream.runForEach(stage(Stream.isStream(input) ? input : Stream.make(input)), (bytes) =>
      Effect.sync(() => chunks.push(bytes))
    ).pipe(Effect.match({ onFailure: (error) => error, onSuccess: () => undefined }))
  )
  return { bytes: Buffer.concat(chunks), error }
}
const pass = async (stage, input) => {
  const { bytes, error } = await outcome(stage, input)
  if (error) throw error
  return bytes
}
const read = async (file, options = keys) => String(await pass(Pgp.decrypt(options), file))
/** The error of a stage that has given no byte, and that no policy retries by default. */
const refusalOf = async (stage, input) => {
  const { bytes, error } = await outcome(stage, input)
  expect({ given: bytes.length, category: Classification.classify(error).category }).toEqual({
    given: 0,
    category: "VALIDATION"
  })
  return error
}
const codeOf = async (file, options = keys) => (await refusalOf(Pgp.decrypt(options), file)).code
/** One byte is changed, in a way that keeps armor readable. */
const altered = (file, at) => Buffer.from(file).fill(file[at] === 0x41 ? "B" : "A", at, at + 1)
/** A file for `test` whose encryption holds these packets. */
const wrapping = (...packets) => gpg.run("--no-literal -z 0 -e -r test@", Buffer.concat(packets))

it.each([
  "",
  "--armor",
  "--compress-algo none",
  "--compress-algo zip",
  "--compress-algo bzip2",
  "--throw-keyids",
  "--cipher-algo AES128 --digest-algo SHA256",
  "-r stranger@ -u stranger@"
])("reads what gpg signs and encrypts with the flags '%s'", async (flags) => {
  expect(await read(inChunks(sent(flags), 97))).toBe(text)
})

it("reads an empty content, and text mode with the line ends that the file has", async () => {
  expect({ empty: await read(sent("", "")), textMode: await read(sent("--textmode")) }).toEqual({
    empty: "",
    textMode: text.replaceAll("\n", "\r\n")
  })
})

it("reads armor with a byte order mark, a preamble, CRLF and padding", async () => {
  const armor = `\ufeffFrom: partner\n\n${sent("--armor")}\n\x1a\0`.replaceAll("\n", "\r\n")
  expect(await read(inChunks(Buffer.from(armor), 7))).toBe(text)
})

it("reads the OCB packets of newer GnuPG, and refuses them cut or altered", async () => {
  // GnuPG 2.5.18 made the key, and the file with `seq 1 1000 | gpg --chunk-size 10 -se`.
  const [key, file] = ["throwaway.key", "numbers.gpg"].map((name) =>
    readFileSync(new URL(`ocb/${name}`, import.meta.url))
  )
  const options = { key, signedBy: key }
  expect({
    content: await read(file, options),
    cut: await codeOf(file.subarray(0, -16), options),
    altered: await codeOf(altered(file, file.length - 1), options)
  }).toEqual({
    content: Array.from({ length: 1000 }, (_, n) => `${n + 1}\n`).join(""),
    cut: "DAMAGED",
    altered: "DAMAGED"
  })
})

it.each([false, true])("writes a signed file that gpg verifies, with armor %s", async (armor) => {
  const content = randomBytes(200_000)
  const stage = Pgp.encrypt({
    to: [partner.publicKey, stranger.publicKey],
    signWith: locked.privateKey,
    passphrase,
    armor
  })
  const [file, empty] = [await pass(stage, inChunks(content, 30_000)), await pass(stage, Stream.empty)]
  expect({
    isArmored: String(file).startsWith("-----BEGIN PGP MESSAGE-----"),
    isSame: gpg.decrypt(file).equals(content),
    empty: gpg.decrypt(empty).length,
    bySecondKey: (await pass(Pgp.decrypt({ key: stranger.privateKey, signedBy: locked.publicKey }), file)).length
  }).toEqual({ isArmored: armor, isSame: true, empty: 0, bySecondKey: 200_000 })
})

it("takes keys as text, bytes or Redacted, several at once, and tries each passphrase", async () => {
  const stage = Pgp.decrypt({
    key: [Redacted.make(gpg.run("--export-secret-keys test@")), Buffer.from(locked.privateKey)],
    passphrase: ["another", Redacted.make(passphrase)],
    signedBy: stranger.publicKey + partner.publicKey
  })
  const files = [sent(), gpg.run("-se -u stranger@ -r locked@", text)]
  expect((await Promise.all(files.map((file) => pass(stage, file)))).map(String)).toEqual([text, text])
})

it("refuses a file that the sender did not sign, and names the keys", async () => {
  const [unsigned, forged] = [gpg.run("-e -r test@", text), gpg.run("-se -u stranger@ -r test@", text)]
  // The partner's own signature, on other content.
  const signed = gpg.run("-s -z 0 -u partner@", "pay 100")
  signed.write("9", signed.indexOf("pay 100") + 4)
  expect({
    unsigned: await codeOf(unsigned),
    stranger: (await refusalOf(Pgp.decrypt(keys), forged)).message,
    otherContent: await codeOf(wrapping(signed)),
    allowed: await read(unsigned, { key: gpg.privateKey, unsigned: true })
  }).toEqual({
    unsigned: "NOT_SIGNED",
    stranger: `The file names ${stranger.ids[0]} as its signer, but signedBy has ${partner.ids.join(", ")}. If the sender confirms a new key, add that.`,
    otherContent: "BAD_SIGNATURE",
    allowed: text
  })
})

it("names what is wrong with a file that is no single message for this key", async () => {
  const [binary, armored] = [sent(), sent("--armor")]
  const stored = gpg.run("--store -z 0", text)
  expect({
    empty: await codeOf(Stream.empty),
    plain: await codeOf(Buffer.from(text)),
    endlessText: await codeOf(Stream.forever(Stream.make(Buffer.from(text)))),
    onlySigned: await codeOf(gpg.run("-s -u partner@", text)),
    clearSigned: await codeOf(gpg.run("--clearsign -u partner@", text)),
    forAnother: await codeOf(gpg.run("-se -u partner@ -r stranger@", text)),
    withPassword: await codeOf(gpg.run("--s2k-count 65536 -c", text, "password")),
    noIntegrity: await codeOf(sent("--rfc2440 --cipher-algo AES")),
    twoBinary: await codeOf(Buffer.concat([binary, binary])),
    twoArmored: await codeOf(inChunks(Buffer.concat([armored, armored]), 11)),
    appendedText: await codeOf(Buffer.concat([binary, stored])),
    twoInside: await codeOf(wrapping(stored, gpg.run("--store", text))),
    afterCompressed: await codeOf(wrapping(gpg.run("-s -u partner@", text), stored)),
    // openpgp alone would wait for ever on these three.
    endsEarly: await codeOf(wrapping(stored, Buffer.alloc(1_000_000))),
    encryptedTwice: await codeOf(wrapping(sent("-z 0", randomBytes(300_000)).subarray(96))),
    unknownCompression: await codeOf(wrapping(Buffer.of(0xa3, 9), randomBytes(300_000)))
  }).toEqual({
    empty: "NOT_ENCRYPTED",
    plain: "NOT_ENCRYPTED",
    endlessText: "NOT_ENCRYPTED",
    onlySigned: "NOT_ENCRYPTED",
    clearSigned: "NOT_ENCRYPTED",
    forAnother: "WRONG_RECIPIENT",
    withPassword: "WRONG_RECIPIENT",
    noIntegrity: "NO_INTEGRITY",
    twoBinary: "TRAILING_DATA",
    twoArmored: "TRAILING_DATA",
    appendedText: "TRAILING_DATA",
    twoInside: "TRAILING_DATA",
    afterCompressed: "TRAILING_DATA",
    endsEarly: "DAMAGED",
    encryptedTwice: "DAMAGED",
    unknownCompression: "DAMAGED"
  })
})

it.each(["", "--armor -z 0"])("gives no byte of a file that is cut or altered, with the flags '%s'", async (flags) => {
  const [file, stage] = [sent(flags), Pgp.decrypt(keys)]
  const places = [0.1, 0.5, 0.9].map((share) => Math.round(file.length * share))
  for (const at of places) {
    expect((await refusalOf(stage, file.subarray(0, at))).code).toBe("DAMAGED")
    // A change can also hit the recipient's id, or make the message seem to end early.
    expect((await refusalOf(stage, altered(file, at))).code).toMatch(/DAMAGED|WRONG_RECIPIENT|TRAILING_DATA/)
  }
})

it("refuses keys that are expired or revoked today, whatever date the signature has", async () => {
  const then = "--faked-system-time 20200101T000000! "
  const expired = gpg.generate("expired", { expires: "1y", flags: then })
  const revoked = gpg.generate("revoked")
  const toExpired = gpg.run(`${then}-e -r expired@`, text)
  const backdated = wrapping(gpg.run(`${then}-s -u expired@`, text))
  const byRevoked = gpg.run("-se -u revoked@ -r test@", text)
  const certificate = readdirSync(`${gpg.home}/openpgp-revocs.d`).find((name) => name.includes(revoked.ids[0]))
  gpg.run("--import", readFileSync(`${gpg.home}/openpgp-revocs.d/${certificate}`, "utf8").replace(":-----", "-----"))
  const { publicKey: withRevocation } = gpg.exported("revoked")
  const writing = async (options) => (await refusalOf(Pgp.encrypt(options), Buffer.from(text))).code
  expect({
    byExpired: (await refusalOf(Pgp.decrypt({ ...keys, signedBy: expired.publicKey }), backdated)).message,
    toExpired: await codeOf(toExpired, { key: expired.privateKey, unsigned: true }),
    byRevoked: await codeOf(byRevoked, { ...keys, signedBy: [revoked.publicKey, withRevocation] }),
    besideThem: await read(sent(), { key: [expired.privateKey, keys.key], signedBy: [withRevocation, keys.signedBy] }),
    encryptToExpired: await writing({ to: expired.publicKey }),
    encryptToRevoked: await writing({ to: withRevocation }),
    signWithExpired: await writing({ to: partner.publicKey, signWith: expired.privateKey })
  }).toEqual({
    byExpired: `Key ${expired.ids[0]} in signedBy expired on 2020-12-31. Its owner must extend it and export it again.`,
    toExpired: "KEY_EXPIRED",
    byRevoked: "KEY_REVOKED",
    besideThem: text,
    encryptToExpired: "KEY_EXPIRED",
    encryptToRevoked: "KEY_REVOKED",
    signWithExpired: "KEY_EXPIRED"
  })
})

it("accepts a file that was signed before its sender's key was extended", async () => {
  const then = "--faked-system-time 20200101T000000! "
  const { ids } = gpg.generate("extended", { expires: "1y", flags: then })
  const file = wrapping(gpg.run(`${then}-s -u extended@`, text))
  const [fingerprint] = String(gpg.run("--with-colons --list-keys extended@")).match(new RegExp(`\\w{24}${ids[0]}`))
  gpg.run(`--quick-set-expire ${fingerprint} never`)
  expect(await read(file, { ...keys, signedBy: gpg.exported("extended").publicKey })).toBe(text)
})

it("uses a key that does not state its uses", async () => {
  const key = await OpenPgp.readPrivateKey({ armoredKey: partner.privateKey })
  const [{ keyPacket }, [user], [subkey]] = [key, key.users, key.subkeys]
  for (const [signature, data] of [
    [user.selfCertifications[0], { key: keyPacket, userID: user.userID }],
    [subkey.bindingSignatures[0], { key: keyPacket, bind: subkey.keyPacket }]
  ])
    await Object.assign(signature, { keyFlags: null }).sign(keyPacket, data, signature.created, false, OpenPgp.config)
  const [own, shared] = [key.armor(), key.toPublic().armor()]
  const file = await pass(Pgp.encrypt({ to: shared, signWith: own }), Buffer.from(text))
  expect(await read(file, { key: own, signedBy: shared })).toBe(text)
})

it("says what to ask for when a partner's key or program is too old", async () => {
  const [dsa, rsa] = ["dsa1024", "rsa1024"].map((algorithm) => gpg.generate(algorithm, { algorithm }))
  const bank = gpg.generate("bank", { algorithm: "rsa2048" })
  const messageOf = async (stage, file = Buffer.from(text)) => (await refusalOf(stage, file)).message
  const fromBank = (file) => messageOf(Pgp.decrypt({ ...keys, signedBy: bank.publicKey }), file)
  const packet = (tag, hex) => Buffer.concat([Buffer.of(0xc0 | tag, hex.length / 2), Buffer.from(hex, "hex")])
  const version3 = packet(2, `03050000000001${bank.ids[0]}010800000008ff`)
  const [onePass, content] = [packet(4, `03000801${bank.ids[0]}01`), gpg.run("--store -z 0", text)]
  const toSigningKey = Buffer.from(sent()).fill(gpg.ids[0], 3, 11, "hex")
  expect({
    dsa: await messageOf(Pgp.decrypt({ ...keys, signedBy: dsa.publicKey }), gpg.run("-se -u dsa1024@ -r test@", text)),
    rsa: await messageOf(Pgp.encrypt({ to: rsa.publicKey })),
    sha1: await fromBank(gpg.run("--digest-algo SHA1 -se -u bank@ -r test@", text)),
    version3: [await fromBank(wrapping(version3, content)), await fromBank(wrapping(onePass, content, version3))],
    blowfish: await messageOf(Pgp.decrypt(keys), sent("--cipher-algo BLOWFISH")),
    toSigningKey: await messageOf(Pgp.decrypt(keys), toSigningKey),
    noSecret: await messageOf(Pgp.encrypt({ to: gpg.publicKey, signWith: gpg.run("--export-secret-subkeys test@") }))
  }).toEqual({
    dsa: expect.stringMatching(/cannot sign .*dsa.*RSA of 2,048 bits or more/),
    rsa: expect.stringMatching(/cannot encrypt .*RSA keys shorter.*RSA of 2,048 bits or more/),
    sha1: expect.stringMatching(/SHA1.*sign with SHA-256/),
    version3: [expect.stringContaining("of version 4"), expect.stringContaining("of version 4")],
    blowfish: expect.stringContaining("AES-256"),
    toSigningKey: expect.stringContaining(`must encrypt to ${gpg.ids[1]}`),
    noSecret: expect.stringContaining("lacks the secret")
  })
})

it("allows the sender's clock to be up to an hour ahead", async () => {
  const ahead = (minutes) => sent(`--faked-system-time ${Math.round(Date.now() / 1000) + minutes * 60}`)
  expect({ withinSkew: await read(ahead(50)), beyondSkew: await codeOf(ahead(70)) }).toEqual({
    withinSkew: text,
    beyondSkew: "BAD_SIGNATURE"
  })
})

it("refuses bad options and keys before it reads, and quotes no secret", async () => {
  const cases = {
    noSender: { key: gpg.privateKey },
    both: { ...keys, unsigned: true },
    misspelt: { ...keys, maxbytes: 1 },
    noSigners: { ...keys, signedBy: [] },
    emptySigner: { ...keys, signedBy: "" },
    publicKey: { ...keys, key: gpg.publicKey },
    oneLine: { ...keys, key: gpg.privateKey.replaceAll("\n", " ") },
    swapped: { ...keys, key: passphrase, passphrase: locked.privateKey },
    noPassphrase: { ...keys, key: locked.privateKey },
    wrongPassphrase: { ...keys, key: locked.privateKey, passphrase: `${passphrase}!` }
  }
  const codes = {}
  for (const [name, options] of Object.entries(cases)) {
    const error = await refusalOf(Pgp.decrypt(options), Stream.die("read"))
    expect(Cause.pretty(Cause.fail(error)) + JSON.stringify(error)).not.toMatch(/horse|PRIVATE KEY|[\w+]{40}/)
    codes[name] = error.code
  }
  expect(codes).toEqual({
    noSender: "INVALID_OPTION",
    both: "INVALID_OPTION",
    misspelt: "INVALID_OPTION",
    noSigners: "INVALID_KEY",
    emptySigner: "INVALID_KEY",
    publicKey: "INVALID_KEY",
    oneLine: "INVALID_KEY",
    swapped: "INVALID_KEY",
    noPassphrase: "WRONG_PASSPHRASE",
    wrongPassphrase: "WRONG_PASSPHRASE"
  })
})

it("refuses a signing key that is undefined or forgotten, and does not send the file unsigned", async () => {
  const stage = Pgp.encrypt({ to: partner.publicKey, signWith: undefined })
  expect((await refusalOf(stage, Buffer.from(text))).code).toBe("INVALID_KEY")
  const forgotten = Pgp.encrypt({ to: partner.publicKey, passphrase })
  expect((await refusalOf(forgotten, Buffer.from(text))).code).toBe("INVALID_OPTION")
})

it("passes on the error of its input as it is, also after the last byte", async () => {
  const [lost, file] = [new Error("lost"), sent()]
  const failing = (bytes) => Stream.concat(Stream.make(bytes), Stream.fail(lost))
  for (const length of [0, 200, file.length]) {
    const { bytes, error } = await outcome(Pgp.decrypt(keys), failing(file.subarray(0, length)))
    expect({ given: bytes.length, isSame: error === lost }).toEqual({ given: 0, isSame: true })
  }
  const { bytes, error } = await outcome(Pgp.encrypt({ to: gpg.publicKey }), failing(randomBytes(200_000)))
  expect(error).toBe(lost)
  expect(() => gpg.run("--decrypt", bytes)).toThrow()
})

it("spools a large file encrypted and with no name, beats meanwhile, and closes the spool", async () => {
  const [spoolFolder, content] = [folderWith(), Buffer.alloc(3 * MiB + 5, text)]
  const spools = () =>
    readdirSync("/proc/self/fd")
      .map((fd) => `/proc/self/fd/${fd}`)
      .filter((path) => existsSync(path) && readlinkSync(path).startsWith(spoolFolder))
  const [file, stage] = [sent("", content), Pgp.decrypt({ ...keys, spoolFolder })]
  const atFirstByte = Effect.flatMap(Activity.attempt, (attempt) =>
    stage(Stream.make(file)).pipe(
      Stream.map(() => ({
        names: readdirSync(spoolFolder),
        holdsText: spools().map((path) => readFileSync(path).includes("id,name")),
        hasBeaten: attempt.beats > 40
      })),
      Stream.runHead
    )
  )
  expect({
    ...(await Effect.runPromise(Activity.supervise(atFirstByte, { name: "Read" }))).value,
    isSame: (await pass(stage, file)).equals(content),
    alteredAtItsEnd: (await refusalOf(stage, altered(file, file.length - 1))).code,
    noFolder: (await outcome(Pgp.decrypt({ ...keys, spoolFolder: `${spoolFolder}/none` }), file)).error,
    left: spools()
  }).toEqual({
    names: [],
    holdsText: [false],
    hasBeaten: true,
    isSame: true,
    alteredAtItsEnd: "DAMAGED",
    noFolder: expect.objectContaining({ code: "SPOOL_FAILED", category: "SERVER_ERROR" }),
    left: []
  })
})

it("stops at maxBytes of content, without reading far ahead in a compressed file", async () => {
  const file = sent("-z 1", randomBytes(6 * MiB))
  let taken = 0
  const input = Stream.tap(Stream.rechunk(inChunks(file, 65_536), 1), ({ length }) =>
    Effect.sync(() => (taken += length))
  )
  expect({
    code: await codeOf(input, { ...keys, maxBytes: MiB }),
    isEarly: taken < 4 * MiB,
    atTheLimit: await read(sent(), { ...keys, maxBytes: Buffer.byteLength(text) })
  }).toEqual({ code: "TOO_LARGE", isEarly: true, atTheLimit: text })
})

it("reads keys whose line breaks are escaped, as in an environment variable", async () => {
  const [key, signedBy] = [String(keys.key).replaceAll("\n", "\\n"), String(keys.signedBy).replaceAll("\n", "\\r\\n")]
  expect(await read(sent(), { key, signedBy })).toBe(text)
})

it("lets a retried handler recognise its delivery by the content, although the encrypted size differs", async () => {
  const [Bank, Send] = [Sftp.make("bank"), Activity.make("Send", { retry: exactly(0) })]
  const deliveredAfter = async (second) => {
    const server = TestSftp.make()
    const send = Send.implement((_, { number }) => {
      // A signature is a byte shorter only by chance, so armor stands in for that.
      const encrypt = Pgp.encrypt({ to: partner.publicKey, armor: number > 1 })
      const content = Stream.make(number === 1 ? "row;" : second).pipe(Stream.encodeText, encrypt)
      const end = number === 1 ? Effect.fail({ status: 503 }) : Effect.void
      return Effect.andThen(Bank.writeStream({ path: "/a", content, overwrite: true }), end)
    })
    await withHandlers([send, server.implement(Bank)], Send.execute())
    return server.text("/a").startsWith("-----BEGIN") ? "second" : "first"
  }
  expect({ same: await deliveredAfter("row;"), longer: await deliveredAfter("row;row;") }).toEqual({
    same: "first",
    longer: "second"
  })
})
