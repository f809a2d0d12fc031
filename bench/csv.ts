import { parse } from "csv-parse"
import { Effect, Result, Schema, Stream } from "effect"
import { Readable } from "node:stream"
import { finished } from "node:stream/promises"
import * as Csv from "../dist/activities/csv/Csv.js"
import { interleaved, report, verdict } from "./support/measure.ts"

const { BigDecimal, Boolean, DateTimeUtc, Int, Literals, String: Text, Struct } = Schema
const schemas = {
  typed: Struct({
    id: Text,
    name: Text,
    amount: BigDecimal,
    count: Int,
    due: DateTimeUtc,
    paid: Boolean,
    plan: Literals(["free", "team"])
  }),
  text: Struct({ id: Text, name: Text, amount: Text, count: Text, due: Text, paid: Text, plan: Text })
}

const rowOf = (n) =>
  `INV-${n},${n % 5 ? `Customer ${n}` : `"Customer, ${n}"`},${n % 9973}.${10 + (n % 90)},${n % 50},2026-03-${10 + (n % 19)},${n % 2 === 0},${n % 3 ? "free" : "team"}\r\n`

const chunksOf = (rows) => {
  const file = Buffer.from(
    `id,name,amount,count,due,paid,plan\r\n${Array.from({ length: rows }, (_, n) => rowOf(n)).join("")}`
  )
  return Array.from({ length: Math.ceil(file.length / 65_536) }, (_, n) => file.subarray(n * 65_536, (n + 1) * 65_536))
}

/** Thousands of rows for each second of CPU, so that other work on the machine matters little. */
const rate = (rows, read) => async () => {
  const before = process.cpuUsage()
  const count = await read()
  const { user, system } = process.cpuUsage(before)
  if (count !== rows) throw new Error(`${count} of ${rows} rows were read.`)
  return (rows / (user + system)) * 1000
}

export const parts = {
  async parse(_, { rows = 200_000 }) {
    const chunks = chunksOf(rows)
    const bare = (options) =>
      rate(rows, async () => {
        let count = 0
        await finished(
          Readable.from(chunks)
            .pipe(parse(options))
            .on("data", () => count++)
        )
        return count
      })
    const ours = (schema) =>
      rate(rows, () =>
        Stream.fromIterable(chunks).pipe(
          Csv.parse(schema),
          Stream.map(Result.getOrThrow),
          Stream.runCount,
          Effect.runPromise
        )
      )
    const rates = await interleaved(
      {
        "csv-parse, objects of strings": bare({ columns: true }),
        "csv-parse, arrays of strings": bare({ from_line: 2 }),
        "Csv.parse, typed": ours(schemas.typed),
        "Csv.parse, text only": ours(schemas.text)
      },
      5
    )
    report(`Reading ${rows} rows of 7 columns`, "thousand rows a CPU second", rates)
    verdict(
      "Csv.parse, typed, over csv-parse's objects",
      rates["Csv.parse, typed"] / rates["csv-parse, objects of strings"],
      {
        atLeast: 0.5
      }
    )
  }
}
