import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { createPrivateKey, type KeyObject } from "node:crypto"
import ssh2, { type ParsedKey } from "ssh2"
import { reveal, type Secret, withLineBreaks } from "../../secret.ts"
import type { FileError } from "../../transfer/Volume.ts"
import { beforeLogin } from "./errors.ts"
import type { PrivateKey } from "./options.ts"

const uint32 = (value: number): Buffer => Buffer.from(value.toString(16).padStart(8, "0"), "hex")

const strings = (...parts: Array<Buffer | string>): Buffer =>
  Buffer.concat(parts.flatMap((part) => [uint32(Buffer.byteLength(part)), Buffer.from(part)]))

/** OpenSSH's own format is the only one in which ssh2 reads an Ed25519 key. */
const ed25519ForOpenSsh = (key: KeyObject): string => {
  const { d, x } = key.export({ format: "jwk" })
  const [seed, point] = [Buffer.from(d!, "base64url"), Buffer.from(x!, "base64url")]
  const secret = Buffer.concat([uint32(0), uint32(0), strings("ssh-ed25519", point, Buffer.concat([seed, point]), "")])
  const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7].slice(0, -secret.length & 7))
  const keys = strings(strings("ssh-ed25519", point), Buffer.concat([secret, padding]))
  const body = Buffer.concat([Buffer.from("openssh-key-v1\0"), strings("none", "none", ""), uint32(1), keys])
  return `-----BEGIN OPENSSH PRIVATE KEY-----\n${body.toString("base64")}\n-----END OPENSSH PRIVATE KEY-----`
}

const fromPkcs8 = (text: string, passphrase = ""): string => {
  const key = createPrivateKey({ key: text, passphrase })
  if (key.asymmetricKeyType === "ed25519") return ed25519ForOpenSsh(key)
  return key.export({ type: key.asymmetricKeyType === "ec" ? "sec1" : "pkcs1", format: "pem" }).toString()
}

const parse = (text: string, passphrase: string | undefined): ParsedKey => {
  const parsed = ssh2.utils.parseKey(
    /BEGIN (ENCRYPTED )?PRIVATE KEY/.test(text) ? fromPkcs8(text, passphrase) : text,
    passphrase
  )
  if (parsed instanceof Error) throw parsed
  if (!parsed.isPrivateKey()) throw new Error("It is a public key.")
  return parsed
}

/** Parses a private key, even with escaped line breaks or indentation. No error message has any of its text. */
export const readPrivateKey = (
  key: PrivateKey,
  passphrase: Secret | undefined,
  option: string
): Effect.Effect<ParsedKey, FileError> => {
  const given = Redacted.isRedacted(key) ? Redacted.value(key) : key
  const text = withLineBreaks(typeof given === "string" ? given : new TextDecoder().decode(given))
    .replace(/^[^\S\n]+|[^\S\n]+$/gm, "")
    .trim()
  return Effect.try({
    try: () => parse(text, passphrase === undefined ? undefined : reveal(passphrase)),
    catch(error) {
      // ssh2 reads only the old version of PuTTY's format, and in that only RSA and DSA keys.
      if (text.startsWith("PuTTY-User-Key-File") && !/^PuTTY-User-Key-File-2: ssh-(rsa|dss)/.test(text)) {
        const message = `${option} is in a PuTTY format that cannot be read. Convert it: puttygen key.ppk -O private-openssh -o key`
        return beforeLogin("AUTHENTICATION", "INVALID_PRIVATE_KEY", message)
      }
      if (!/ENCRYPTED/.test(text) && !/passphrase|decrypt|integrity/i.test(String(error))) {
        const expected =
          "Pass the text of a private key in OpenSSH, PKCS#1 or PKCS#8 form, not its path or its .pub file."
        return beforeLogin("AUTHENTICATION", "INVALID_PRIVATE_KEY", `${option} cannot be read. ${expected}`)
      }
      const problem = passphrase === undefined ? "no passphrase is given" : "the passphrase is wrong"
      return beforeLogin("AUTHENTICATION", "WRONG_PASSPHRASE", `${option} is encrypted, and ${problem}.`)
    }
  })
}
