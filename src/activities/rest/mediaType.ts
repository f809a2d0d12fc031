// Reads `Content-Type` by its grammar (RFC 9110, 8.3), and says what kind of body it names.

/** A media type in lower case, such as `text/csv`, and its charset. `essence` is empty if none is stated. */
export interface MediaType {
  readonly essence: string
  readonly charset: string | undefined
}

const listMember = /(?:"(?:[^"\\]|\\.)*"?|[^",])+/g
const parameter = /;\s*([^\s;=]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"?|([^;]*))/g

const parseOne = (text: string): MediaType => {
  if (!text.includes(";")) return { essence: text.trim().toLowerCase(), charset: undefined }
  const [, , quoted, bare] = [...text.matchAll(parameter)].find(([, name]) => name!.toLowerCase() === "charset") ?? []
  const charset = quoted?.replace(/\\(.)/g, "$1") ?? bare?.match(/[^\s']+/)?.[0]
  return { essence: text.split(";", 1)[0]!.trim().toLowerCase(), charset: charset || undefined }
}

/** Parses a `Content-Type`. If it was sent twice, the last type counts, as it does for `fetch`. */
export const parseMediaType = (header = ""): MediaType => {
  if (!header.includes(",")) return parseOne(header)
  const types = (header.match(listMember) ?? [])
    .map(parseOne)
    .filter(({ essence }) => essence.includes("/") && essence !== "*/*")
  const essence = types.at(-1)?.essence ?? ""
  return { essence, charset: types.findLast((type) => type.essence === essence && type.charset)?.charset }
}

/** Whether a body of this type is one JSON value. */
export const isJson = ({ essence }: MediaType): boolean => /[/+]json$/.test(essence)

const packed = /\+(?:zip|gzip|zstd|cbor|der|ber|wbxml|fastinfoset|sqlite3)$/

const textual =
  /^text\/|\+(?:json|xml|yaml|json-seq)$|\/(?:json|xml|yaml)\b|[/.+-](?:ndjson|javascript|www-form-urlencoded)$/

/** Whether the type promises text. */
export const isText = ({ essence }: MediaType): boolean => textual.test(essence) && !packed.test(essence)

const binary = new RegExp(
  [
    "^(?:image|audio|video|font|model)/",
    "/(?:x-)?(?:octet-stream|pdf|zip|gzip|zstd|bzip2?|xz|tar|protobuf|msgpack|cbor|avro|wasm|msword)$",
    "/x-\\w+-compressed$",
    "/vnd\\.(?:ms-(?:excel|powerpoint|word)|openxmlformats-|oasis\\.opendocument\\.|apache\\.|rar$|sqlite3$)",
    packed.source
  ].join("|")
)

/** Whether the type promises bytes. A charset is ignored, because some servers add one to every type. */
export const isBinary = (type: MediaType): boolean => !isText(type) && binary.test(type.essence)
