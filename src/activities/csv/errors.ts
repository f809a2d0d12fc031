import * as Schema from "effect/Schema"

/** A row that could not be read. It is a Schema too, so `Csv.format(Csv.BadRow)` writes a file of rejects. */
export const BadRow = Schema.Struct({
  /** The line of the file on which the row begins, from 1. */
  line: Schema.Int,
  /** The row as the file has it. */
  raw: Schema.String,
  message: Schema.String
})
export type BadRow = typeof BadRow.Type

/** The file as a whole cannot be read or written. Only `SPOOL_FAILED`, a fault of this machine's disk, is retried. */
export class CsvError extends Schema.TaggedError<CsvError>()("CsvError", {
  code: Schema.Literals([
    "CSV_EMPTY",
    "CSV_NOT_TEXT",
    "CSV_BAD_HEADER",
    "CSV_ROW_TOO_LARGE",
    "CSV_TRUNCATED",
    "CSV_TRAILER_MISMATCH",
    "CSV_INVALID_ROW",
    "SPOOL_FAILED"
  ]),
  message: Schema.String
}) {
  readonly category: "VALIDATION" | "SERVER_ERROR" = this.code === "SPOOL_FAILED" ? "SERVER_ERROR" : "VALIDATION"
}

/** Why a cell or a row cannot be read. It is returned and not thrown, since a file may have millions of bad rows. */
export class Problem {
  readonly message: string
  constructor(message: string) {
    this.message = message
  }
}
