const mask = "<redacted>"

/** Shorter secrets are not hidden, because they would match ordinary words too. */
const minLength = 4

/** Removes a handler's secrets from text that a server sent, which may echo the request. */
export class Secrets {
  #known: Array<string> = []

  /** Adds a secret, with the forms that it takes in a URL and in JSON. */
  add(secret: string): void {
    if (secret.length < minLength) return
    const forms = [
      secret,
      encodeURIComponent(secret),
      new URLSearchParams({ "": secret }).toString().slice(1),
      JSON.stringify(secret).slice(1, -1)
    ]
    // Expired tokens pile up, so the middle is dropped: the first entries are from the options, the last still in use.
    if (this.#known.length > 400) this.#known.splice(200, 100)
    this.#known = [...new Set([...this.#known, ...forms])]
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
