import { sign } from "node:crypto"

const der = (tag, ...parts) => {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)))
  const length =
    body.length < 128
      ? [body.length]
      : body.length < 256
        ? [0x81, body.length]
        : [0x82, body.length >> 8, body.length & 255]
  return Buffer.concat([Buffer.from([tag, ...length]), body])
}
const sequence = (...parts) => der(0x30, ...parts)

/** TLS options with the smallest certificate that an Ed25519 key can sign for itself. Node cannot make one. */
export const selfSigned = ({ privateKey, publicKey }) => {
  const ed25519 = sequence(der(6, [43, 101, 112]))
  const name = sequence(der(0x31, sequence(der(6, [85, 4, 3]), der(12, "localhost"))))
  const validity = sequence(der(0x17, "000101000000Z"), der(0x17, "491231000000Z"))
  const signed = sequence(der(2, [1]), ed25519, name, validity, name, publicKey.export({ type: "spki", format: "der" }))
  const certificate = sequence(signed, ed25519, der(3, [0], sign(null, signed, privateKey)))
  return {
    key: privateKey.export({ type: "pkcs8", format: "pem" }),
    cert: `-----BEGIN CERTIFICATE-----\n${certificate.toString("base64").replace(/.{64}/g, "$&\n").trim()}\n-----END CERTIFICATE-----`
  }
}
