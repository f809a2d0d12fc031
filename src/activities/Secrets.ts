const mask = "<redacted>"

/** Shorter secrets are not hidden, because they would match ordinary words too. */
const minLength = 4

const formsOf = (secret: string): Array<string> =>
  secret.length < minLength
    ? []
    : [
        secret,
        encodeURIComponent(secret.toWellFormed()),
        new URLSearchParams({ "": secret }).toString().slice(1),
        JSON.stringify(secret).slice(1, -1),
        secret.replaceAll("/", "\\/")
      ]

/** Removes a handler's secrets from text that a server sent, which may echo the request. */
export class Secrets {
  #known: Array<string> = []

  /** Adds a secret, with the forms that it takes in a URL and in JSON. */
  add(secret: string): void {
    // Expired tokens pile up, so the middle entries are dropped. The first entries come from the options, and the last
    // are still in use.
    if (this.#known.length > 400) this.#known.splice(200, 100)
    this.#known = [...new Set([...this.#known, ...formsOf(secret)])]
  }

  /** Scrubs the handler's secrets and one call's secrets. `more` runs only if there is a text to scrub. */
  including(more: () => ReadonlyArray<string>): Pick<Secrets, "scrub"> {
    return {
      scrub: (text) => {
        const all = new Secrets()
        all.#known = [...this.#known, ...more().flatMap(formsOf)]
        return all.scrub(text)
      }
    }
  }

  has(text: string): boolean {
    return this.#known.includes(text)
  }

  scrub(text: string): string {
    if (!this.#known.some((secret) => text.includes(secret))) return text
    const found = this.#known.filter((secret) => text.includes(secret)).sort((a, b) => b.length - a.length)
    return found.reduce((result, secret) => result.replaceAll(secret, mask), text)
  }
}
