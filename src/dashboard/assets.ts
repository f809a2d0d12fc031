import * as Effect from "effect/Effect"
import { readFile } from "node:fs/promises"
import { createRequire } from "node:module"

/** The static files by their paths, each with its media type. */
export type Assets = ReadonlyMap<string, readonly [type: string, content: string]>

const own = (name: string): URL => new URL(`../../assets/${name}`, import.meta.url)

/** Reads the static files from the installed packages. */
export const readAssets: Effect.Effect<Assets> = Effect.promise(async () => {
  const files = [
    ["/style.css", "text/css", own("style.css")],
    ["/refresh.js", "text/javascript", own("refresh.js")],
    ["/idiomorph.js", "text/javascript", createRequire(import.meta.url).resolve("idiomorph/dist/idiomorph.esm.js")]
  ] as const
  return new Map(
    await Promise.all(files.map(async ([path, type, file]) => [path, [type, await readFile(file, "utf8")]] as const))
  )
})
