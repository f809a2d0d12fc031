import { existsSync, readdirSync, readFileSync } from "node:fs"
import { root } from "./processes.ts"

const filesIn = (folder, ending) =>
  readdirSync(`${root}/${folder}`, { recursive: true })
    .filter((name) => name.endsWith(ending))
    .map((name) => `${folder}/${name}`)

const read = (file) => readFileSync(`${root}/${file}`, "utf8")

const blocksIn = (markdown) => Array.from(markdown.matchAll(/^```ts\n(.*?)^```$/gms), ([, code]) => code)

export const pages = Object.fromEntries(
  ["README.md", "CONTRIBUTING.md", ...filesIn("docs", ".md")]
    .filter((page) => existsSync(`${root}/${page}`))
    .map((page) => [page, read(page)])
)

/** The blocks that stand alone. One that opens with its file's name is part of a project, which has its own test. */
export const codeIn = (page) => blocksIn(pages[page]).filter((code) => !/^\/\/ \S+\.ts\n/.test(code))

/** The examples in the doc comments of each source file, which an editor shows on hover. */
export const hoverExamples = () =>
  Object.fromEntries(filesIn("src", ".ts").map((file) => [file, blocksIn(read(file).replace(/^ +\*(?: |$)/gm, ""))]))
