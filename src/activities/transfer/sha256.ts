/** A SHA-256 that is under way. Its state cannot be stored, so a resumed copy is hashed from its first byte. */
export interface Sha256 {
  readonly update: (bytes: Uint8Array) => unknown
  readonly digest: (encoding: "hex") => string
}

/** Only handlers call this, so `node:crypto` stays out of the main entry point and of Temporal's bundle. */
export const newSha256 = (): Sha256 => process.getBuiltinModule("node:crypto").createHash("sha256")
