import { BigDecimal, DateTime, Effect, Option, Random, Result, Schema, SchemaTransformation, Stream } from "effect"
import { Classification } from "effect-pulse"
import * as Csv from "effect-pulse/Csv"
import { describe, expect, it } from "vitest"
import { folderWith } from "../support/files.ts"

const Payment = Schema.Struct({ id: Schema.String, name: Schema.String, amount: Schema.Finite })
const header = "id,name,amount\n"
const [ann, bob, cy] = [
  { id: "007", name: "Ann", amount: 10.5 },
  { id: "008", name: "Bob", amount: -3 },
  { id: "009", name: "Cy", amount: 40 }
]
const rows = "007,Ann,10.5\n008,Bob,-3\n009,Cy,40\n"

const bad = (line, message, raw = expect.any(String)) => ({ line, raw, message: expect.stringContaining(message) })
const failure = (code, message) => ({ code, message: expect.stringContaining(message) })

const collect = (chunks, schema, options) =>
  chunks.pipe(
    Csv.parse(schema, options),
    Stream.map(Result.merge),
    Stream.catchTag("CsvError", ({ code, message }) => Stream.succeed({ code, message })),
    Stream.runCollect,
    Effect.runSync
  )

/** The rows, the bad rows and the failure of a file, which must be the same if it comes a byte at a time. */
const read = (file, options?, schema: Schema.Top = Payment) => {
  const bytes = Buffer.from(file)
  const whole = collect(Stream.make(bytes), schema, options)
  expect(collect(Stream.fromIterable(Array.from(bytes, (byte) => Uint8Array.of(byte))), schema, options)).toEqual(whole)
  return whole
}

const cell = (schema, text, options?) => {
  const [row] = read(`key;value\nk;${text}`, options, Schema.Struct({ key: Schema.String, value: schema }))
  return "line" in row ? row.message : row.value
}
const refused = (message) => expect.stringContaining(message)

const write = (schema, values, options?) =>
  Buffer.concat(Stream.fromIterable(values).pipe(Csv.format(schema, options), Stream.runCollect, Effect.runSync))

describe("the header", () => {
  it.each([
    ["another order, case and spacing", " AMOUNT ,Na me,I_D\n10.5, Ann ,007"],
    ["a title", 'Payments, "March\n\nExported,today,\nid,name,amount\n007,Ann,10.5\n'],
    ["semicolons, a byte order mark and CRLF", "\uFEFFid;name;amount\r\n007;Ann;10,5\r\n"],
    ["tabs and CR", "id\tname\tamount\r007\tAnn\t10.5\r"],
    ["a sep= line", "sep=~\nid~name~amount\n007~Ann~10.5"],
    ["other columns, and separators at the end", ",id,x,name,x,amount,\n0,007,a,Ann,b,10.5,\n,,,,,,\n  \n"],
    ["a wrapped name", 'id,name,"amo\nunt"\n007,Ann,10.5']
  ])("is found with %s", (_, file) => expect(read(file)).toEqual([ann]))

  it("may be repeated, also in another order, but that of another table fails the file", () => {
    expect(
      read(`${header}007,Ann,10.5\n${header}008,Bob,-3\n\uFEFFName,ID,Amount\nCy,009,40\nid,name,refund\n1,Di,5`)
    ).toEqual([ann, bob, cy, failure("CSV_BAD_HEADER", "Line 7 is the header of a table with other columns")])
  })

  it("does not take a row above it for a title", () => {
    expect(read(`007,Ann,10.5\n${header}008,Bob,-3`)).toEqual([bad(1, "above the header"), bob])
  })

  it("takes a line of little text for a title only if that is short or set apart", () => {
    const Row = Schema.Struct({ email: Schema.String, plan: Schema.String })
    const under = (top) => read(`${top}\nemail,plan\nzed@x,team`, {}, Row).slice(0, -1)
    expect(under("ann@x,free")).toEqual([bad(1, "above the header")])
    expect(["Users,", "Exported,today\n", "Exported,today\n,", "sep=,"].flatMap(under)).toEqual([])
  })

  it("has the encoded names of a Class", () => {
    class Row extends Schema.Class<Row>("Row")({ amount: Schema.FiniteFromString, count: Schema.BigIntFromString }) {}
    const Renamed = Schema.Struct(Row.fields).pipe(Schema.encodeKeys({ amount: "Betrag (€)" }))
    expect(read("amount;count\n1,5;2", {}, Row)).toEqual([new Row({ amount: 1.5, count: 2n })])
    expect(read("Betrag (€);count\n1,5;2.000,0\n;1", {}, Renamed)).toEqual([
      { amount: 1.5, count: 2000n },
      bad(3, '"Betrag (€)" is blank')
    ])
  })

  it("may lack an optional column, unless another column may be that one", () => {
    const Row = Schema.Struct({ id: Schema.String, discount: Schema.optionalKey(Schema.Finite) })
    expect(read("id\n1", {}, Row)).toEqual([{ id: "1" }])
    expect(read("id,rebate\n1,5", {}, Row)).toEqual([
      failure("CSV_BAD_HEADER", 'optional "discount", but has "rebate"')
    ])
  })

  it.each([
    ["an empty file", " \n", "CSV_EMPTY", "empty"],
    ["a missing column", "Title\nid,name,sum\n1,a,2", "CSV_BAD_HEADER", 'The header on line 2 lacks "amount".'],
    ["a column twice", "id,name,amount,Amount\n", "CSV_BAD_HEADER", '"amount" more than once'],
    ["no header", rows, "CSV_BAD_HEADER", 'No line up to line 4 is a header with "id", "name", "amount"'],
    ["a workbook", "PK\x03\x04\x14\0\x06\0", "CSV_NOT_TEXT", ".xlsx"],
    ["UTF-16", Buffer.from(`\uFEFF${header}`, "utf16le"), "CSV_NOT_TEXT", 'encoding to "utf-16le"']
  ])("fails %s", (_, file, code, message) => expect(read(file)).toEqual([failure(code, message)]))

  it("alone is a file of no rows", () => expect(read(header)).toEqual([]))
})

describe("a cell", () => {
  it.each([
    ["1,234.50", undefined, 1234.5],
    ["1.234,5", undefined, 1234.5],
    ["1\u202F234,5", undefined, 1234.5],
    ["1'234'567", undefined, 1234567],
    ["12,34,567.5", undefined, 1234567.5],
    ["0,125", undefined, 0.125],
    ["(12.50)", undefined, -12.5],
    ["12,5-", undefined, -12.5],
    ["−.5", undefined, -0.5],
    ["1.2345E+3", undefined, 1234.5],
    ["1,234", ".", 1234],
    ["1,234", ",", 1.234],
    ["1.234", ",", 1234],
    ["1,234", undefined, refused("Set decimal")],
    ["-1.234", undefined, refused("Set decimal")],
    ["12,5", ".", refused('not a number with decimal set to "."')],
    ["12.50", ",", refused('not a number with decimal set to ","')],
    ["1.23457E+11", undefined, refused("lost digits")],
    ["9007199254740993", undefined, refused("more digits than a number holds")],
    ...["", '" "'].map((text) => [text, undefined, refused("is blank")]),
    ...["-", "(-5)", "0x10", "NaN", "5%", "$5", "1 2", "1,2,3", "#REF!"].map((text) => [
      text,
      ".",
      refused("not a number")
    ])
  ])("reads %s with decimal %s", (text, decimal, value) => {
    for (const schema of [Schema.Finite, Schema.NumberFromString])
      expect(cell(schema, text, { decimal })).toEqual(value)
  })

  it("keeps every digit of a BigInt, a BigDecimal and an id", () => {
    expect({
      bigint: cell(Schema.BigInt, "9,007,199,254,740,993.00"),
      fraction: cell(Schema.BigInt, "1.5"),
      decimal: BigDecimal.format(cell(Schema.BigDecimal, "(90.071.992.547.409,93)")),
      id: cell(Schema.String, "00123"),
      shortened: cell(Schema.String, "4.00638E+12")
    }).toEqual({
      bigint: 9007199254740993n,
      fraction: refused("not a whole number"),
      decimal: "-90071992547409.93",
      id: "00123",
      shortened: refused("lost digits")
    })
  })

  it.each([
    ["2026-01-31", {}, "2026-01-31T00:00:00.000Z"],
    ["20260131", { timeZone: "Asia/Tokyo" }, "2026-01-31T00:00:00.000Z"],
    ["31.01.2026", {}, "2026-01-31T00:00:00.000Z"],
    ["31-Jan-2026", {}, "2026-01-31T00:00:00.000Z"],
    ["January 31, 2026", {}, "2026-01-31T00:00:00.000Z"],
    ["01/02/2026", { dateOrder: "DMY" }, "2026-02-01T00:00:00.000Z"],
    ["1/31/2026 12:05 AM", { timeZone: "America/New_York" }, "2026-01-31T05:05:00.000Z"],
    ["2026-01-31T10:00:00.25-03:30", {}, "2026-01-31T13:30:00.250Z"],
    ["01/02/2026", {}, refused("Set dateOrder")],
    ["31/01/2026", { dateOrder: "MDY" }, refused('dateOrder set to "MDY"')],
    ["2026-02-30", {}, refused("not a day of the calendar")],
    ["2026-01-31 10:00", {}, refused("Set timeZone")],
    ["2026-10-25 02:30", { timeZone: "Europe/Berlin" }, refused("twice or never")],
    ["31/01/26", {}, refused("four digits")],
    ["46053", {}, refused("serial number")]
  ])("reads the date %s with %o", (text, options, value) => {
    for (const schema of [Schema.Date, Schema.DateFromString, Schema.DateTimeUtc, Schema.DateTimeUtcFromString]) {
      const date = cell(schema, text, options)
      expect(typeof date === "string" ? date : date.toJSON()).toEqual(value)
    }
  })

  it("reads booleans and literals in any case, and applies the Schema's checks", () => {
    const Plan = Schema.Literals(["Free", "team", 3])
    expect(["TRUE", "no", "1", "maybe"].map((text) => cell(Schema.Boolean, text))).toEqual([
      true,
      false,
      true,
      refused("not true")
    ])
    expect(["free", "3", "gold"].map((text) => cell(Plan, text))).toEqual([
      "Free",
      3,
      refused('not one of "Free", "team", "3"')
    ])
    expect(cell(Schema.Int, "1.5")).toEqual(refused("integer"))
  })

  it("is never 0 if it is blank", () => {
    const Cents = Schema.String.pipe(
      Schema.decodeTo(Schema.Finite, SchemaTransformation.transform({ decode: Number, encode: String }))
    )
    expect({
      nullable: cell(Schema.NullOr(Schema.Finite), ""),
      optional: cell(Schema.optionalKey(Schema.FiniteFromString), ""),
      option: cell(Schema.OptionFromNullOr(Schema.BigDecimal), ""),
      decimal: cell(Schema.BigDecimalFromString, ""),
      own: cell(Cents, ""),
      text: cell(Schema.String, "")
    }).toEqual({
      nullable: null,
      optional: undefined,
      option: Option.none(),
      decimal: refused("is blank"),
      own: refused("is blank"),
      text: ""
    })
  })
})

describe("a bad row", () => {
  it.each([
    ['1,"Di,5', "stray quote"],
    ['1,Di "D" Do,5', "stray quote"],
    ['1,5" nails,5', "stray quote"],
    ['1,"Di"x,5', "stray quote"],
    ["1,Di", "has 2 fields, but the header names 3"],
    ["1,Di,1,234.50", "has 4 fields"],
    ["1,Di,5,", "has 4 fields"],
    ["1,Di\0,5", "NUL byte"]
  ])("such as %s costs only itself", (raw, message) => {
    expect(read(`${header}007,Ann,10.5\n${raw}\n008,"Bob",-3\n${raw}\n009,Cy,40`)).toEqual([
      ann,
      bad(3, message, raw),
      bob,
      bad(5, message, raw),
      cy
    ])
  })

  it("has bytes of another encoding, which the option reads", () => {
    const file = Buffer.from(`${header}1,Zo\xEB \x80,5\n007,Ann,10.5`, "latin1")
    expect(read(file)).toEqual([bad(2, "Set encoding"), ann])
    expect(read(file, { encoding: "windows-1252" })).toEqual([{ id: "1", name: "Zoë €", amount: 5 }, ann])
    expect(read(Buffer.from(`\uFEFF${header}${rows}`, "utf16le"), { encoding: "utf-16le" })).toEqual([ann, bob, cy])
  })

  it("has its line below a field with line breaks", () => {
    expect(read(`${header}1,"a\r\n\n""b""",5\n2,c,x`)).toEqual([
      { id: "1", name: 'a\r\n\n"b"', amount: 5 },
      bad(5, '"amount" is "x", which is not a number.', "2,c,x")
    ])
  })

  it("is all that lies between two stray quotes, unless fields are said to have such lines", () => {
    const raw = '1,"Di,5\n2,Ed,6\n3,Flo",7'
    expect(read(`${header}${raw}\n007,Ann,10.5`)).toEqual([bad(2, "set multiline", raw), ann])
    expect(read(header + raw, { multiline: true })).toEqual([{ id: "1", name: "Di,5\n2,Ed,6\n3,Flo", amount: 7 }])
  })

  it("has a quote that nothing closes within the size of a row", () => {
    expect(read(`${header}1,"Di,5\n${rows}`, { maxRowLength: 20 })).toEqual([bad(2, "stray quote"), ann, bob, cy])
  })

  it("fails parseWhole before any row", () => {
    const first = (end) =>
      Stream.make(header + rows, end).pipe(Stream.encodeText, Csv.parseWhole(Payment), Stream.runHead)
    expect(Effect.runSync(first(""))).toEqual(Option.some(ann))
    expect(Effect.runSync(Effect.flip(first("1,Di,")))).toMatchObject(
      failure("CSV_INVALID_ROW", 'Line 5: "amount" is blank.')
    )
  })
})

describe("totals", () => {
  it.each(["Total,,47.5", ",Grand total:,99", ",,47.5", "Celkem,vše,47.5", ",Acme Total,7", "TRAILER,3"])(
    "such as %s are a bad row by default",
    (raw) => expect(read(header + rows + raw)).toEqual([ann, bob, cy, bad(5, "trailer", raw)])
  )

  it("are not a firm's name, a sum by chance, or anything in a file that is said to have none", () => {
    expect(read(`${header}${rows}1,Di,47.5\n2,Total,1`).slice(3)).toEqual([
      { id: "1", name: "Di", amount: 47.5 },
      { id: "2", name: "Total", amount: 1 }
    ])
    expect(read(`${header}Total,,5`, { trailer: false })).toEqual([{ id: "Total", name: "", amount: 5 }])
  })

  it.each(["a,Ann,10.5\nb,Bob,20\nCelkem,vše,30.5", "007,Ann,10\nCelkem,vše,10"])(
    "are found under few rows: %j",
    (file) => {
      expect(read(header + file).at(-1)).toEqual(bad(file.split("\n").length + 1, "trailer"))
    }
  )

  it("are found among amounts that the Schema keeps as text", () => {
    const Row = Schema.Struct({ name: Schema.String, amount: Schema.String })
    expect(read("name,amount\nAnn,1.5\nBob,2\n,3.5", {}, Row).slice(2)).toEqual([bad(4, "trailer")])
  })

  it("are not a repeated amount beside a blank, or a row that a trailer's count includes", () => {
    const ids = (file, options?) => read(header + file, options).map(({ id }) => id)
    expect(ids("1,Di,10\n2,Ed,20\n3,Flo,30")).toEqual(["1", "2", "3"])
    expect(ids("1,Di,5\n2,,5")).toEqual(["1", "2"])
    expect(ids("Trailer,Di,5\nEND,1", { trailer: { when: "END", count: 2 } })).toEqual(["Trailer"])
  })

  const trailer = { when: "END", count: 2, sum: "amount" }
  it.each([
    ["end,3,47.50", [ann, bob, cy]],
    ["1,Di,0,\nEND,4,47.5\n2,Ed,1", [ann, bob, cy, bad(5, "4 fields"), bad(7, "after the trailer on line 6")]],
    ["", [failure("CSV_TRUNCATED", "ends after 3 rows without its trailer")]],
    ["END,4,47.5", [failure("CSV_TRAILER_MISMATCH", "states 4 as the number of rows, but the rows give 3.")]],
    ["END,3,47.51", [failure("CSV_TRAILER_MISMATCH", 'states 47.51 as the sum of "amount", but the rows give 47.5.')]],
    ["END,3", [failure("CSV_TRAILER_MISMATCH", 'does not state the sum of "amount"')]]
  ])("in a trailer such as %j are checked before any row is given", (end, results) => {
    expect(read(header + rows + end, { trailer })).toEqual(results)
  })

  it("of a large file are checked from a spool, with one reading of the input", async () => {
    const [name, spoolFolder] = ["x".repeat(600_000), folderWith()]
    const ids = (spoolFolder) => {
      const pieces = [header, `1,${name},1\n`, `2,${name},2\n`, "END,2,3"].values()
      return Stream.fromIterable(pieces).pipe(
        Stream.encodeText,
        Csv.parse(Payment, { trailer, spoolFolder }),
        Stream.map((row) => Result.getOrThrow(row).id),
        Stream.runCollect
      )
    }
    expect(await Effect.runPromise(ids(spoolFolder))).toEqual(["1", "2"])
    const error = await Effect.runPromise(Effect.flip(ids(`${spoolFolder}/none`)))
    expect(Classification.classify(error)).toEqual({ category: "SERVER_ERROR", code: "SPOOL_FAILED" })
  })

  it("are summed exactly, and may stand anywhere in the trailer", () => {
    const trailer = { when: (cells) => cells.length === 2, sum: { amount: 2 } }
    expect(read(`${header}1,a,0.1\n2,b,0.2\n9,0.3`, { trailer }).map(({ amount }) => amount)).toEqual([0.1, 0.2])
  })
})

describe("a file", () => {
  const endless = (start, piece) =>
    Stream.concat(Stream.make(Buffer.from(start)), Stream.forever(Stream.make(Buffer.from(piece.repeat(10_000)))))

  it.each([
    ["a field", `${header}1,`, "xxxx", failure("CSV_ROW_TOO_LARGE", "line 2 has more than 1048576 characters")],
    ["a quoted field", `${header}1,"`, `${"x".repeat(40)}\n`, failure("CSV_ROW_TOO_LARGE", "line 2")],
    ["a title", "Report", "\n", failure("CSV_BAD_HEADER", "up to line 100")]
  ])("fails at %s that never ends", (_, start, piece, error) => {
    expect(collect(endless(start, piece), Payment, {})).toEqual([error])
  })

  it("that waits for its trailer fails as soon as it is wrong", () => {
    const options = { trailer: { when: "END" }, maxRowLength: 100 }
    expect(collect(endless(header + rows, "x"), Payment, options)).toEqual([failure("CSV_ROW_TOO_LARGE", "line 5")])
  })

  it("fails with its input's error as it is, and gives no part of a row", () => {
    const [cut, seen] = [new Error("cut"), []]
    const error = Stream.concat(Stream.make(Buffer.from(`${header}007,Ann,10.5\n008,Bob,-3`)), Stream.fail(cut)).pipe(
      Csv.parse(Payment),
      Stream.runForEach((row) => Effect.sync(() => seen.push(row))),
      Effect.flip,
      Effect.runSync
    )
    expect(error).toBe(cut)
    expect(seen).toEqual([Result.succeed(ann)])
  })

  it("that is wrong is not retried", () => {
    const error = Stream.empty.pipe(Csv.parse(Payment), Stream.runDrain, Effect.flip, Effect.runSync)
    expect(Classification.classify(error)).toEqual({ category: "VALIDATION", code: "CSV_EMPTY" })
  })

  it("is not read with a wrong option or Schema", () => {
    expect(() => Csv.parse(Payment, { decimals: "," })).toThrow('Did you mean "decimal"?')
    expect(() => Csv.parse(Payment, { encoding: "ansi" })).toThrow("ansi")
    expect(() => Csv.parse(Payment, { trailer: { when: "T", sum: "total" } })).toThrow('"total", which is no column')
    expect(() => Csv.parse(Schema.Struct({ tags: Schema.Array(Schema.String) }))).toThrow(
      'cannot hold the field "tags"'
    )
  })
})

describe("format", () => {
  it("keeps text from becoming a formula, and keeps negative numbers", () => {
    const values = [
      { id: "=1+1", name: " @SUM(A1)", amount: -5 },
      { id: "-2+3", name: 'a;"b"', amount: 1.234 },
      { id: "-12.50", name: "'=x", amount: 1e-7 }
    ]
    expect(String(write(Payment, values))).toBe(
      `id,name,amount\r\n'=1+1,' @SUM(A1),-5\r\n'-2+3,"a;""b""",1.2340\r\n-12.50,''=x,0.0000001\r\n`
    )
    const options = { separator: ";", decimal: ",", newline: "\n", header: false, bom: true, escapeFormulas: false }
    expect(String(write(Payment, [{ id: "=1", name: "", amount: 1.5 }], options))).toBe('\uFEFF=1;;"1,5"\n')
  })

  it("writes the header of no rows, the scale of a BigDecimal, and no row that the Schema refuses", () => {
    const Row = Schema.Struct({ amount: Schema.BigDecimal })
    expect(String(write(Row, []))).toBe("amount\r\n")
    expect(String(write(Row, [{ amount: BigDecimal.make(-1250n, 2) }, { amount: BigDecimal.make(5n, 2) }]))).toBe(
      "amount\r\n-12.50\r\n0.05\r\n"
    )
    expect(() => write(Payment, [ann, { ...ann, amount: NaN }])).toThrow("Row 2 cannot be written")
    expect(() => write(Schema.Struct({ amount: Schema.NullOr(Schema.Finite) }), [{ amount: null }])).toThrow(
      "only blanks"
    )
  })

  it.each([{}, { separator: ";", decimal: "," }, { separator: "\t", decimal: "." }])(
    "round-trips with %o",
    (options) => {
      const Row = Schema.Struct({
        text: Schema.String,
        number: Schema.Finite,
        big: Schema.BigInt,
        money: Schema.BigDecimal,
        at: Schema.DateTimeUtc,
        flag: Schema.NullOr(Schema.Boolean),
        sign: Schema.Literals(["+", "-", -1.5])
      })
      const row = Effect.gen(function* () {
        const digits = yield* Random.nextIntBetween(-99_999, 99_999)
        const letters = Effect.replicateEffect(Random.choice([..."a1é'\"=-+@,;|.\t\r\n \u00A0"]), Math.abs(digits % 6))
        return {
          text: (yield* letters).join(""),
          number: digits * 10 ** (yield* Random.nextIntBetween(-9, 22)),
          big: BigInt(digits) ** 5n,
          money: BigDecimal.make(BigInt(digits), Math.abs(digits % 5)),
          at: DateTime.makeUnsafe(digits * 12_345_678),
          flag: yield* Random.choice([true, false, null]),
          sign: yield* Random.choice(["+", "-", -1.5])
        }
      })
      const values = Effect.replicateEffect(row, 300).pipe(Random.withSeed(1), Effect.runSync)
      const back = collect(Stream.make(write(Row, values, options)), Row, { decimal: options.decimal })
      const comparable = (value) => ({ ...value, money: BigDecimal.format(value.money), at: String(value.at) })
      expect(back.map(comparable)).toEqual(values.map(comparable))
    }
  )
})
