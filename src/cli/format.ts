// Text for a terminal. Stored text may hold anything, so control characters are taken out.
import { oneLine } from "../internal/text.ts"
import type { Finding } from "../runtime/findings/Finding.ts"

/** Rows in aligned columns. */
export const table = (rows: ReadonlyArray<ReadonlyArray<string | number>>): Array<string> => {
  const cells = rows.map((row) => row.map((cell) => oneLine(String(cell))))
  const widths = cells[0]!.map((_, column) => Math.min(60, Math.max(...cells.map((row) => row[column]!.length))))
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column]!))
      .join("  ")
      .trimEnd()
  )
}

/** Findings, each with its evidence and its fix. */
export const findingLines = (findings: ReadonlyArray<Finding>): Array<string> =>
  findings.length === 0
    ? ["No findings."]
    : findings.flatMap(({ cause, evidence, fix }, index) => [
        ...(index > 0 ? [""] : []),
        cause,
        `  ${oneLine(evidence, 4000)}`,
        `  Fix: ${oneLine(fix)}`
      ])
