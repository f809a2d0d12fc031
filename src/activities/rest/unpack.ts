// Undoes `Content-Encoding` with Node's zlib, which is looked up only when a reply needs it. Unlike `fetch`, this fails
// on a stream that is cut.
import * as Bytes from "effect/Bytes"
import { constVoid } from "effect/Function"
import { wholeFrames } from "./zstdFrames.ts"

type Chunks = AsyncIterable<Uint8Array>

const known = ["gzip", "deflate", "br", "zstd"] as const
type Coding = (typeof known)[number]

/** The same limit as in `fetch`. Each coding takes memory, and a real server applies one or two. */
const maxCodings = 5

/** The codings to undo, outermost first. Servers put many things in this header, so an unknown one means none. */
export const codingsOf = (header: string | null | undefined): ReadonlyArray<Coding> => {
  if (!header) return []
  const names = header
    .split(",")
    .map((name) => name.trim().toLowerCase().replace("x-gzip", "gzip"))
    .filter((name) => name !== "" && name !== "identity")
  return names.every((name): name is Coding => known.includes(name as Coding)) ? names.toReversed() : []
}

/** Whether a response can have a body to unpack. */
export const hasBody = (method: string | undefined, status: number): boolean =>
  method !== "HEAD" && status >= 200 && status < 600 && ![204, 205, 304].includes(status)

/** Reads at least `count` bytes, if there are that many. `all` gives the chunks again from their start. */
const peek = async (chunks: Chunks, count: number): Promise<{ head: Uint8Array; all: Chunks }> => {
  const rest = chunks[Symbol.asyncIterator]()
  let head: Uint8Array = new Uint8Array()
  while (head.length < count) {
    const next = await rest.next()
    if (next.done) break
    head = Bytes.concat([head, next.value])
  }
  async function* all(): Chunks {
    yield head
    yield* { [Symbol.asyncIterator]: () => rest }
  }
  return { head, all: all() }
}

/**
 * A shorter gzip stream cannot end in a line feed. Its last byte is the top byte of the content's size, so 0x0a means
 * 160 MiB or more, and gzip packs at most 1032 bytes into one.
 */
const leastToEndInLineFeed = (160 * 1024 * 1024) / 1032

/** Some scripts print a line feed after their gzip stream, which zlib would take for the start of another. */
async function* withoutStrayLineFeed(chunks: Chunks): Chunks {
  let size = 0
  let held: Uint8Array | undefined
  for await (const chunk of chunks) {
    if (held) yield held
    size += chunk.length
    held = chunk.at(-1) === 0x0a && size < leastToEndInLineFeed ? chunk.subarray(-1) : undefined
    yield held ? chunk.subarray(0, -1) : chunk
  }
}

async function* decode(chunks: Chunks, coding: Coding): Chunks {
  const zlib = process.getBuiltinModule("node:zlib")
  const { pipeline, Readable } = process.getBuiltinModule("node:stream")
  const { all, head } = await peek(chunks, 1)
  // Many servers send deflate without its zlib header.
  const hasHeader = ((head[0] ?? 0) & 0x0f) === 8
  const create = {
    gzip: zlib.createGunzip,
    deflate: hasHeader ? zlib.createInflate : zlib.createInflateRaw,
    br: zlib.createBrotliDecompress,
    zstd: zlib.createZstdDecompress
  }[coding]
  const checked = coding === "zstd" ? wholeFrames(all) : coding === "gzip" ? withoutStrayLineFeed(all) : all
  const input = Readable.from(checked, { highWaterMark: 1 })
  // A failure of the input is thrown by the decoder too.
  yield* pipeline(input, create({ chunkSize: 64 * 1024 }), constVoid)
}

/** Gives a gzip file, whether the gzip coding is that file itself or was applied on top of it. */
async function* toGzipFile(chunks: Chunks): Chunks {
  let packed: Array<Uint8Array> | undefined = []
  async function* noted(): Chunks {
    for await (const chunk of chunks) {
      packed?.push(chunk)
      yield chunk
    }
  }
  const { all, head } = await peek(decode(noted(), "gzip"), 2)
  if (head[0] === 0x1f && head[1] === 0x8b) {
    packed = undefined
    return yield* all
  }
  // It is unpacked only to see that it is whole.
  for await (const _ of all) yield* packed.splice(0)
  yield* packed
}

/** How to unpack a body. */
export interface Unpacking {
  readonly codings: ReadonlyArray<Coding>
  /** A gzip file is wanted, so the innermost gzip stays unless there is another within it. */
  readonly wantsGzip: boolean
  /** The reply's framing shows where it ends, so one without any bytes is empty and not cut. */
  readonly isFramed: boolean
}

async function* unpacked(body: Chunks, { codings, isFramed, wantsGzip }: Unpacking): Chunks {
  if (codings.length > maxCodings) throw new Error(`it has more than ${maxCodings} content codings`)
  const { all, head } = await peek(body, 1)
  if (head.length === 0 && isFramed) return
  if (head.length === 0) throw new Error(`it ended before its ${codings[0]} stream began`)
  yield* codings.reduce(
    (chunks, coding, index) =>
      wantsGzip && coding === "gzip" && index === codings.length - 1 ? toGzipFile(chunks) : decode(chunks, coding),
    all
  )
}

/** A body without its codings. It is unpacked only as far as it is read. */
export const unpack = (body: ReadableStream<Uint8Array>, unpacking: Unpacking): ReadableStream<Uint8Array> => {
  const reader = body.getReader()
  async function* read(): Chunks {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value
  }
  const output = unpacked(read(), unpacking)[Symbol.asyncIterator]()
  return new ReadableStream(
    {
      async pull(controller) {
        const next = await output.next()
        if (next.done) controller.close()
        else controller.enqueue(next.value)
      },
      // A generator cannot be stopped while it waits for a body that has stalled, so the body is stopped first.
      cancel() {
        reader.cancel().catch(constVoid)
        output.return?.().catch(constVoid)
      }
    },
    { highWaterMark: 0 }
  )
}
