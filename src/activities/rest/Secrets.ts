const mask = "<redacted>"

/** Hiding a shorter text would hide innocent words too. */
const shortest = 4

/** Servers echo what they were sent. This takes a handler's secrets out of what they say. */
export class Secrets {
  #known: Array<string> = []

  /** Also hides the forms that it takes in a URL and in JSON. */
  add(secret: string): void {
    if (secret.length < shortest) return
    const forms = [
      secret,
      encodeURIComponent(secret),
      new URLSearchParams({ "": secret }).toString().slice(1),
      JSON.stringify(secret).slice(1, -1)
    ]
    // Tokens come and go. The first entries are the handler's own, and the last are those still in use.
    if (this.#known.length > 400) this.#known.splice(200, 100)
    this.#known = [...new Set([...this.#known, ...forms])]
  }

  scrub(text: string): string {
    if (!this.#known.some((secret) => text.includes(secret))) return text
    const found = this.#known.filter((secret) => text.includes(secret)).sort((a, b) => b.length - a.length)
    return found.reduce((result, secret) => result.replaceAll(secret, mask), text)
  }
}
