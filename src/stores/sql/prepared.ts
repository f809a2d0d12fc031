// Statements whose text is built once. Only their parameters are computed for each use.
import type { Fragment, Statement } from "effect/sql/Statement"
import type { Dialect } from "./Dialect.ts"

/** A prepared statement with the values for one use. */
export interface Bound<Row> {
  readonly compile: () => readonly [text: string, parameters: ReadonlyArray<unknown>]
  /** Only carries the type of its rows. */
  readonly row?: Row
}

/** Anything that a dialect can run. */
export type Query<Row extends object = object> = Statement<Row> | Bound<Row>

/** A parameter that is computed from the `Values` of each use. */
export class Late<Values> {
  readonly from: (values: Values) => unknown

  constructor(from: (values: Values) => unknown) {
    this.from = from
  }
}

/** Makes a `Late` parameter. */
export const late = <Values>(from: (values: Values) => unknown): Late<Values> => new Late(from)

/** `dialect.now()` for a prepared statement. */
export const leaseTime = ({ clock, now }: Dialect): Fragment | Late<never> =>
  clock ? late(() => clock.currentTimeMillisUnsafe()) : now()

/** A statement with its text and its parameters given. */
export const bound = <Row = object>(text: string, parameters: ReadonlyArray<unknown>): Bound<Row> => ({
  compile: () => [text, parameters]
})

/** Gives a function that binds a statement's `late` parameters. */
export const prepare = <Values, Row extends object = object>(
  { sql }: Dialect,
  statement: Fragment
): ((values: Values) => Bound<Row>) => {
  const [compiled, parameters] = sql`${statement}`.compile()
  // SQLite prepares a statement anew for each use if its planner has read a parameter's value. `coalesce` hides the
  // value.
  const text = sql.onDialectOrElse({
    sqlite: () => compiled.replaceAll("?", "coalesce(?, NULL)"),
    orElse: () => compiled
  })
  return (values) =>
    bound(
      text,
      parameters.map((parameter) => (parameter instanceof Late ? parameter.from(values) : parameter))
    )
}
