// A run's labels are the values of one search attribute, each as `name=value`. They are stored.
import * as Result from "effect/Result"
import type { Labels } from "../../runtime/model/labels.ts"
import { fileLabel } from "../../runtime/model/watches.ts"
import type { Reason } from "../../runtime/model/WorkflowError.ts"

/** The search attribute, which a namespace must have before a run has labels. */
export const labelsKey = { name: "PulseLabels", type: "KEYWORD_LIST" } as const

/** What to do if the namespace lacks the search attribute. */
export const attributeAdvice =
  `Labels need a search attribute. On a cluster run: temporal operator search-attribute create --namespace NAMESPACE --name ${labelsKey.name} --type KeywordList. ` +
  `On Temporal Cloud run: tcld namespace search-attributes add --namespace NAMESPACE --search-attribute ${labelsKey.name}=KeywordList`

/**
 * Labels as the attribute's values. Temporal's databases differ in how they read quotes, so all quotes are escaped. The
 * label of a watched file travels only in its run's input, so that a watch needs no search attribute.
 */
export const toKeywords = ({ [fileLabel]: _, ...labels }: Labels): Array<string> =>
  Object.entries(labels).map(([name, value]) => `${name}=${encodeURIComponent(value).replaceAll("'", "%27")}`)

/** The opposite of `toKeywords`. */
export const fromKeywords = (keywords: ReadonlyArray<string> = []): Labels =>
  Object.fromEntries(
    keywords.map((keyword) => {
      const [name, value = ""] = keyword.split("=")
      return [
        name,
        Result.getOrElse(
          Result.try(() => decodeURIComponent(value)),
          () => value
        )
      ]
    })
  )

/** The search attributes of a run with these labels. */
export const toAttributes = (labels: Labels): Array<{ key: typeof labelsKey; value: Array<string> }> => {
  const value = toKeywords(labels)
  return value.length === 0 && fileLabel in labels ? [] : [{ key: labelsKey, value }]
}

/** The most bytes in one search attribute. */
const mostBytes = 2000

/** A reason if the labels do not fit into the attribute, and otherwise `undefined`. */
export const tooManyLabels = (labels: Labels = {}): Reason | undefined => {
  const size = JSON.stringify(toKeywords(labels)).length
  return size > mostBytes
    ? { _tag: "Invalid", message: `its labels take ${size} bytes, above the ${mostBytes} that they may on Temporal.` }
    : undefined
}
