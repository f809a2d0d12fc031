// Puts the readers together: bytes to text, to lines, to the header and records, to rows.
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import { spool } from "../spool.ts"
import { type BadRow, CsvError } from "./errors.ts"
import { HeaderSearch } from "./header.ts"
import { type Line, LineSplitter } from "./lines.ts"
import { defaultMaxRowLength } from "./options.ts"
import { cellsOf, RecordSplitter } from "./records.ts"
import { type Plan, RowReader } from "./rows.ts"

/** A larger chunk is read in pieces of this size, so that its rows are not all in memory at once. */
const pieceBytes = 32 * 1024

function* piecesOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let at = 0; at < bytes.length; at += pieceBytes) yield bytes.subarray(at, at + pieceBytes)
}

/** Each piece yields, so that a large file in memory does not hold up heartbeats. */
const paced = <E, R>(bytes: Stream.Stream<Uint8Array, E, R>): Stream.Stream<Uint8Array, E, R> =>
  bytes.pipe(
    Stream.map(piecesOf),
    Stream.flattenIterable,
    Stream.flatMap((piece) => Stream.fromEffect(Effect.as(Effect.yieldNow, piece)))
  )

/** Makes the function that reads the next piece of one file, or its end. */
const fileReader = <A>(plan: Plan<A>) => {
  const { encoding, multiline = false, maxRowLength = defaultMaxRowLength } = plan.options
  const decoder = new TextDecoder(encoding)
  const search = new HeaderSearch(plan.columns, plan.options)
  const results: Array<Result.Result<A, BadRow>> = []
  let table: { readonly records: RecordSplitter; readonly rows: RowReader<A> } | undefined

  const findTable = (line: Line): void => {
    const found = search.push(line)
    if (found === undefined) return
    const { header, separator } = found
    const rows = new RowReader(plan, header, (row) => results.push(row))
    const above = search.title.splice(0)
    rows.pushTitle(
      above.map(({ number, text }) => ({ line: number, raw: text, cells: cellsOf(text, separator) ?? [text] }))
    )
    const layout = { separator, width: header.width, multiline, maxRowLength }
    table = { rows, records: new RecordSplitter(layout, (record) => rows.push(record)) }
  }
  const lines = new LineSplitter(maxRowLength, (line) => (table ? table.records.push(line) : findTable(line)))

  const read = (piece: Uint8Array | undefined): void => {
    try {
      lines.push(decoder.decode(piece, { stream: piece !== undefined }), piece === undefined)
    } finally {
      table?.records.flush()
    }
    if (piece !== undefined) return
    if (table === undefined) throw search.notFound()
    table.records.end()
    table.rows.end()
  }

  // The rows above a failure come out before it, so what a reader gets does not depend on the sizes of the chunks.
  return (piece?: Uint8Array): Stream.Stream<Result.Result<A, BadRow>, CsvError> => {
    try {
      read(piece)
      return Stream.fromArray(results.splice(0))
    } catch (error) {
      if (error instanceof CsvError) return Stream.concat(Stream.fromArray(results.splice(0)), Stream.fail(error))
      throw error
    }
  }
}

/** Gives each row as soon as it has been read. */
export const parseStream = <A, E, R>(
  plan: Plan<A>,
  bytes: Stream.Stream<Uint8Array, E, R>
): Stream.Stream<Result.Result<A, BadRow>, E | CsvError, R> =>
  Stream.suspend(() => {
    const read = fileReader(plan)
    return paced(bytes).pipe(
      Stream.flatMap((piece) => read(piece)),
      Stream.concat(Stream.suspend(() => read()))
    )
  })

/** Gives the good rows, and fails at the first bad one. */
export const failOnBadRow = <A>(rows: Stream.Stream<Result.Result<A, BadRow>, CsvError>): Stream.Stream<A, CsvError> =>
  Stream.mapArrayEffect(rows, (chunk) => {
    const all = Result.all(chunk)
    if (Result.isSuccess(all)) return Effect.succeed(all.success)
    const { line, message } = all.failure
    return Effect.fail(new CsvError({ code: "CSV_INVALID_ROW", message: `Line ${line}: ${message}` }))
  })

const spoolFailed = (problem: string): CsvError => new CsvError({ code: "SPOOL_FAILED", message: `Csv ${problem}` })

/** A stateless stage that inspects the rows, and may fail the whole file. */
type Judge<A, B> = (rows: Stream.Stream<Result.Result<A, BadRow>, CsvError>) => Stream.Stream<B, CsvError>

/**
 * Checks a file to its end, and then parses it again to give its rows. So a file that fails has given no row. The input
 * runs only once, because a server may remove a file once it is read, or the file may change.
 */
export const parseChecked = <A, B, E, R>(
  plan: Plan<A>,
  bytes: Stream.Stream<Uint8Array, E, R>,
  judge: Judge<A, B>
): Stream.Stream<B, E | CsvError, R> =>
  Effect.gen(function* () {
    const read = fileReader(plan)
    const check = (piece?: Uint8Array) => Stream.runDrain(judge(read(piece)))
    const held = yield* spool(Stream.tap(paced(bytes), check), plan.options.spoolFolder, spoolFailed)
    yield* check()
    return judge(parseStream(plan, held))
  }).pipe(Stream.unwrap)
