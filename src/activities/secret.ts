import * as Redacted from "effect/Redacted"

/** A credential. It stays in its handler, and is kept out of history, errors, logs and spans. */
export type Secret = Redacted.Redacted<string> | string

/** The text of a credential, at the place where it is sent. */
export const reveal = (secret: Secret): string => (Redacted.isRedacted(secret) ? Redacted.value(secret) : secret)

/** A key's text with real line breaks. The environment cannot always hold one, so they may be written as `\n`. */
export const withLineBreaks = (key: string): string => key.replace(/(\\r)?\\n|\r\n?/g, "\n")
