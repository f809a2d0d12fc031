import * as Redacted from "effect/Redacted"

/** A credential. It stays in its handler, and is kept out of history, errors, logs and spans. */
export type Secret = Redacted.Redacted<string> | string

/** The text of a credential, at the place where it is sent. */
export const reveal = (secret: Secret): string => (Redacted.isRedacted(secret) ? Redacted.value(secret) : secret)
