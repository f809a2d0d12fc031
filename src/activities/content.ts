import * as Schema from "effect/Schema"

/** Text or bytes. History shows text as it is, and bytes in base64. */
export const Content = Schema.Union([
  Schema.Struct({ text: Schema.String }),
  Schema.Struct({ bytes: Schema.Uint8Array })
])
export type Content = typeof Content.Type

/** Wraps what a user gave. */
export const toContent = (value: string | Uint8Array): Content =>
  typeof value === "string" ? { text: value } : { bytes: value }

/** Unwraps it for a user. */
export const fromContent = (content: Content): string | Uint8Array => ("text" in content ? content.text : content.bytes)

/** Text goes as UTF-8. */
export const bytesOf = (content: Content): Uint8Array =>
  "text" in content ? new TextEncoder().encode(content.text) : content.bytes

/** The most bytes of a reply or a file that are read into memory, unless a call says otherwise. */
export const defaultMaxBytes = 16 * 1024 * 1024
