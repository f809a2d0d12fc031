// HTML templates that escape every value, except markup that was made the same way.

/** Markup that is safe to send. */
export class Html {
  readonly text: string
  constructor(text: string) {
    this.text = text
  }
}

/** What may go into markup. `undefined` and `false` leave nothing. */
export type Content = Html | string | number | false | undefined | ReadonlyArray<Content>

const render = (content: Content): string => {
  if (content instanceof Html) return content.text
  if (content === undefined || content === false) return ""
  if (typeof content === "object") return content.map(render).join("")
  return String(content).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
}

/** A template of markup. Put its attributes in quotes. */
export const markup = (parts: TemplateStringsArray, ...values: ReadonlyArray<Content>): Html =>
  new Html(parts.map((part, index) => part + render(values[index])).join(""))

/** A path with a query, without the parameters that are empty. */
export const link = (path: string, query: Readonly<Record<string, string | undefined>>): string =>
  `${path}?${new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : [])))}`

/** A link to a run. Its id goes in the query, where `..` and `/` mean nothing. */
export const runLink = (id: string): Html => markup`<a href="${link("/run", { id })}">${id}</a>`

/** A table, or a sentence in its place if it has no rows. */
export const table = (head: ReadonlyArray<string>, rows: ReadonlyArray<ReadonlyArray<Content>>, empty: string): Html =>
  rows.length === 0
    ? markup`<p class="muted">${empty}</p>`
    : markup`<table><thead><tr>${head.map((name) => markup`<th>${name}</th>`)}</tr></thead>
      <tbody>${rows.map((row) => markup`<tr>${row.map((cell) => markup`<td>${cell}</td>`)}</tr>`)}</tbody></table>`
