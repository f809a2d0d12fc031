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
