/** PGP as stages of a Stream of bytes, for use inside an activity's handler. It needs the package `openpgp`. */
// oxlint-disable-next-line typescript/triple-slash-reference -- Lets tsc name every public type from any entry point.
/// <reference path="../../index.ts" preserve="true" />
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as OpenPgp from "openpgp"
import { withoutCountingAdded } from "../contentSize.ts"
import { spool } from "../spool.ts"
import { through } from "./bridge.ts"
import { checkSigns, checkUsable, readKeys, readPrivateKeys, settings } from "./keys.ts"
import { type Keyring, open } from "./open.ts"
import { type DecryptOptions, decryptProblem, defaultMaxBytes, type EncryptOptions, encryptProblem } from "./options.ts"
import { adapt, type PgpError, refusal, spoolFailed } from "./PgpError.ts"

export type { DecryptOptions, EncryptOptions, Key, Keys, Passphrases, Sender } from "./options.ts"
export { PgpError } from "./PgpError.ts"

/** Turns bytes into other bytes, and passes on the errors of its input as they are. It can serve any number of files. */
export type Stage = <E, R>(input: Stream.Stream<Uint8Array, E, R>) => Stream.Stream<Uint8Array, E | PgpError, R>

/** Reads a stage's keys for its first file only, since a passphrase is slow on purpose. */
const keysOnce = <A>(problem: string | undefined, read: () => Promise<A>): Effect.Effect<A, PgpError> => {
  let keys: Promise<A> | undefined
  return problem === undefined ? adapt(() => (keys ??= read())) : Effect.fail(refusal("INVALID_OPTION", problem))
}

/**
 * Decrypts a file, binary or armored, and checks who signed it. It gives no byte until the whole file has proved
 * genuine. Meanwhile the content waits in a temporary file, encrypted, and the handler's heartbeat is kept up. Give the
 * activity a `heartbeat` timeout. The temporary file vanishes with the process. A file in text mode keeps its CRLF line
 * ends.
 *
 * @example
 * ```ts
 * import type { Redacted } from "effect"
 * import { Sftp } from "effect-pulse"
 * import * as Pgp from "effect-pulse/Pgp"
 *
 * declare const key: Redacted.Redacted<string>, partnerKey: string
 *
 * const content = Sftp.make("partner").stream({ path: "/out/a.pgp" }).pipe(Pgp.decrypt({ key, signedBy: partnerKey }))
 * ```
 */
export const decrypt = (options: DecryptOptions): Stage => {
  const keys = keysOnce<Keyring>(decryptProblem(options), async () => ({
    own: await readPrivateKeys("key", options.key, options.passphrase),
    signers: options.signedBy === undefined ? undefined : await readKeys("signedBy", options.signedBy)
  }))
  return (input) =>
    Effect.flatMap(keys, (keyring) => {
      const unproven = through(input, (bytes) => open(bytes, keyring, options.maxBytes ?? defaultMaxBytes))
      return spool(unproven, options.spoolFolder, spoolFailed)
    }).pipe(Stream.unwrap)
}

async function* seal(
  binary: ReadableStream<Uint8Array>,
  keys: { readonly encryptionKeys: Array<OpenPgp.Key>; readonly signingKeys: Array<OpenPgp.PrivateKey> },
  armor: boolean
): AsyncGenerator<Uint8Array, void> {
  for (const key of keys.encryptionKeys) await checkUsable("to", key, "getEncryptionKey")
  for (const key of keys.signingKeys) await checkSigns("signWith", key)
  const options = { ...keys, config: settings(), message: await OpenPgp.createMessage({ binary }) }
  if (armor) for await (const text of await OpenPgp.encrypt(options)) yield Buffer.from(text)
  else yield* await OpenPgp.encrypt({ ...options, format: "binary" })
}

/**
 * Encrypts bytes as they come, and signs them if it is given `signWith`. It does not compress.
 *
 * @example
 * ```ts
 * import { type Redacted, Stream } from "effect"
 * import * as Pgp from "effect-pulse/Pgp"
 *
 * declare const key: Redacted.Redacted<string>, bankKey: string
 *
 * const content = Stream.make("id,cents\n").pipe(Stream.encodeText, Pgp.encrypt({ to: bankKey, signWith: key }))
 * ```
 */
export const encrypt = (options: EncryptOptions): Stage => {
  const keys = keysOnce(encryptProblem(options), async () => ({
    encryptionKeys: await readKeys("to", options.to),
    // A key that is undefined, as from a missing variable, must not turn signing off.
    signingKeys: "signWith" in options ? await readPrivateKeys("signWith", options.signWith, options.passphrase) : []
  }))
  return (input) =>
    Stream.unwrap(
      Effect.map(keys, (keyring) =>
        withoutCountingAdded(input, (plain) => through(plain, (bytes) => seal(bytes, keyring, options.armor === true)))
      )
    )
}
