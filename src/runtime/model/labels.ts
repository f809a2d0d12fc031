import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { nameProblem } from "../../internal/checks.ts"
import { oneLine } from "../../internal/text.ts"

/** Names with values, such as a tenant. They go with a run into its logs, spans, attempts and children, and can be searched. */
export const Labels = Schema.Record(Schema.String, Schema.String)
export type Labels = typeof Labels.Type

/** The labels of a run that has none. */
export const noLabels: Labels = Object.freeze({})

const most = { labels: 20, value: 500 }

/** Why these cannot be a run's labels, if that is so. */
export const labelsProblem = (labels: Labels): string | undefined => {
  if (!Predicate.isObject(labels)) return 'labels must be an object, such as { tenant: "acme" }.'
  const entries = Object.entries(labels)
  if (entries.length > most.labels)
    return `a run may have ${most.labels} labels, and this would have ${entries.length}.`
  for (const [name, value] of entries) {
    if (!/^[a-z][\w.-]{0,63}$/i.test(name))
      return `the label ${oneLine(JSON.stringify(name), 80)} needs a name of at most 64 letters, digits, "_", "." and "-" that begins with a letter.`
    if (typeof value === "string" && value.length > most.value)
      return `the label "${name}" has ${value.length} characters, above the limit of ${most.value}.`
    if (nameProblem(value)) return `the label "${name}" ${nameProblem(value)}.`
  }
  return undefined
}

/** Returns valid labels unchanged, and throws a `RangeError` on invalid labels. */
export const checkLabels = (labels: Labels): Labels => {
  const problem = labelsProblem(labels)
  if (problem !== undefined) throw new RangeError(problem)
  return labels
}

/**
 * The field `labels` for a stored record, with `own` overriding `inherited`. The field is left out if there are no
 * labels.
 */
export const withLabels = (own: Labels | undefined, inherited?: Labels): { readonly labels?: Labels } => {
  if ((own ?? noLabels) === noLabels && (inherited ?? noLabels) === noLabels) return {}
  const labels = { ...inherited, ...own }
  return Object.keys(labels).length === 0 ? {} : { labels }
}
