import { rateWindow } from "../engine/views.ts"

/** Counts what happened in the last minute, to the second. */
export class Meter {
  readonly #bySecond = new Map<number, number>()

  mark(at: number, now: number): void {
    const second = Math.floor(at / 1000)
    const count = this.#bySecond.get(second)
    this.#bySecond.set(second, (count ?? 0) + 1)
    if (count === undefined) this.total(now)
  }

  /** Also forgets what is older. */
  total(now: number): number {
    let total = 0
    for (const [second, count] of this.#bySecond) {
      if ((second + 1) * 1000 <= now - rateWindow) this.#bySecond.delete(second)
      else total += count
    }
    return total
  }
}
