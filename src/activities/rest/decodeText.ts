import { decodeAs } from "../content.ts"
import { isJson, type MediaType } from "./mediaType.ts"

/** The encoding that a byte order mark shows. */
const markedEncoding = ([first, second, third]: Uint8Array): string | undefined => {
  if (first === 0xef && second === 0xbb && third === 0xbf) return "utf-8"
  if (first === 0xff && second === 0xfe) return "utf-16le"
  return first === 0xfe && second === 0xff ? "utf-16be" : undefined
}

/** JSON is UTF-8 whatever its header says (RFC 8259, 11), and ASCII has no bytes above 127. */
const isLikelyUtf8 = (type: MediaType, charset: string, wantsJson: boolean): boolean =>
  wantsJson || isJson(type) ? !/utf-?16|ucs|unicode|2022/i.test(charset) : /^(us-)?ascii$/i.test(charset)

/**
 * Decodes a body by its byte order mark, its charset or as UTF-8. It throws a `RangeError` on an unknown charset, and
 * unless it is `lossy`, a `TypeError` on bytes that are not text.
 */
export const decodeText = (
  bytes: Uint8Array,
  type: MediaType,
  { lossy = false, wantsJson = false }: { readonly lossy?: boolean; readonly wantsJson?: boolean } = {}
): string => {
  const { charset, essence } = type
  const marked = essence === "" && charset === undefined ? undefined : markedEncoding(bytes)
  if (marked === undefined && charset !== undefined && isLikelyUtf8(type, charset, wantsJson)) {
    try {
      return decodeAs("utf-8", bytes, true)
    } catch {
      // It is not UTF-8, so the stated charset applies after all.
    }
  }
  return decodeAs(marked ?? charset ?? "utf-8", bytes, !lossy)
}
