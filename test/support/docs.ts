import { readdirSync, readFileSync } from "node:fs"
import { root } from "./processes.ts"

export const pages = Object.fromEntries(
  [
    "README.md",
    ...readdirSync(`${root}/docs`)
      .filter((name) => name.endsWith(".md"))
      .map((name) => `docs/${name}`)
  ].map((page) => [page, readFileSync(`${root}/${page}`, "utf8")])
)

export const codeIn = (page) => Array.from(pages[page].matchAll(/^```ts\n(.*?)^```$/gms), ([, code]) => code)
