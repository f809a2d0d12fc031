// Which of a folder's files a watch is for, and in which order.
import * as Arr from "effect/Array"
import * as Glob from "effect/Glob"
import * as Order from "effect/Order"
import type { Left, Plan, WaitingFile } from "../../runtime/watches/model.ts"
import type { Entry } from "../transfer/list.ts"

/** Clients upload under such names before they rename. A pattern's last `*` does not match one. */
const unfinished = /\.(?:filepart|part|partial|tmp)$/i

/** Tells whether a file has a name that a plan asks for. */
export const matcherOf = ({ ignoreCase, pattern }: Plan): ((file: Entry) => boolean) => {
  const folded = (text: string): string => (ignoreCase ? text.toLowerCase() : text)
  const glob = Glob.make(folded(pattern))
  return ({ name }) => Glob.match(glob, folded(name)) && !(pattern.endsWith("*") && unfinished.test(name))
}

/** Prefixes each number in a name with its length, so that numbers sort by their value. */
const sortable = (name: string): string =>
  name.replace(/0*(\d+)/g, (_, digits: string) => String(digits.length).padStart(4, "0") + digits)

/** Sorts files as a plan's `inOrder` says. Names decide between files of the same time. */
export const inPlanOrder = <A extends { readonly file: Entry }>(files: Array<A>, plan: Plan): Array<A> => {
  if (plan.inOrder === undefined) return files
  const byName = Arr.sortWith(
    files,
    ({ file }) => sortable(plan.ignoreCase ? file.name.toLowerCase() : file.name),
    Order.String
  )
  return plan.inOrder === "name" ? byName : Arr.sortWith(byName, ({ file }) => file.modifiedAt, Order.Number)
}

/** The most waiting files that a scan names in its result. */
const mostNamed = 10

const toSample = <A>(all: ReadonlyArray<A>) => ({ count: all.length, first: all.slice(0, mostNamed) })

/** The part of a scan's result that describes the files that got no run, if there are any. */
export const toLeft = (
  waiting: ReadonlyArray<WaitingFile>,
  wrongCase: ReadonlyArray<string>
): { readonly left?: Left } => {
  const left: Left = {
    ...(waiting.length > 0 && { waiting: toSample(waiting) }),
    ...(wrongCase.length > 0 && { wrongCase: toSample(wrongCase) }),
    ...(waiting.some(({ waitsFor }) => waitsFor === "earlierFile") && { heldBy: waiting[0]!.name })
  }
  return waiting.length + wrongCase.length > 0 ? { left } : {}
}
