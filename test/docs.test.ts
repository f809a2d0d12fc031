import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { afterAll, expect, it } from "vitest"
import manifest from "../package.json" with { type: "json" }
import { codeIn, hoverExamples, pages } from "./support/docs.ts"
import { root, run, succeeded } from "./support/processes.ts"

// Inside the package, its own name resolves to what has been built.
const folder = join(root, ".docs-check")
const examples = hoverExamples()
const blocks = [...Object.keys(pages).map((page) => [page, codeIn(page)]), ...Object.entries(examples)].flatMap(
  ([source, all]) => all.map((code, index) => ({ code, file: `${source.replace(/\W/g, "-")}-${index + 1}.ts` }))
)
rmSync(folder, { recursive: true, force: true })
mkdirSync(folder)
for (const { code, file } of blocks) writeFileSync(join(folder, file), code)
writeFileSync(
  join(folder, "tsconfig.json"),
  JSON.stringify({
    extends: "../tsconfig.json",
    compilerOptions: { paths: {}, noUnusedLocals: false },
    include: ["*.ts"]
  })
)
afterAll(() => rmSync(folder, { recursive: true }))

it("has only code that compiles", async () => {
  expect(await run("tsc", ["-p", folder])).toEqual({ code: 0, output: "" })
})

it("has only code that runs and prints what it says, unless it declares what it leaves out", async () => {
  const complete = blocks.filter(({ code }) => !/^declare |vitest/m.test(code))
  writeFileSync(join(folder, "all.js"), complete.map(({ file }) => `await import("./${file}")`).join("\n"))
  const result = await run("node", ["all.js"], { cwd: folder })
  expect(result).toEqual(succeeded)
  // A comment after a `console.log` says what that prints.
  const promised = complete.flatMap(({ code }) =>
    Array.from(code.matchAll(/^console\.log\(.*\) \/\/ (.+)$/gm), ([, text]) => text)
  )
  expect(
    result.output
      .replaceAll("'", '"')
      .split("\n")
      .filter((line) => promised.includes(line))
  ).toEqual(promised)
})

it("shows an example on hover in every public module", () => {
  const modules = Object.values(manifest.exports)
    .filter((file) => /[A-Z]\w+\.js$/.test(file))
    .map((file) => file.replace("./dist", "src").replace(/js$/, "ts"))
  const testing = ["TestEngine", "TestRest", "TestS3", "TestSftp"].map((name) => `src/testing/${name}.ts`)
  expect([...modules, ...testing].filter((file) => examples[file].length === 0)).toEqual([])
})

/** The anchors that GitHub gives to a page's headings. */
const anchorsOf = (file) =>
  Array.from(readFileSync(file, "utf8").matchAll(/^#+ (.+)$/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-")
  )

it("links only to files and headings that exist", () => {
  const broken = [...Object.keys(pages), "CHANGELOG.md"].flatMap((page) =>
    Array.from(readFileSync(join(root, page), "utf8").matchAll(/\]\((?!https?:)([^)]+)\)/g))
      .filter(([, link]) => {
        const [path, anchor] = link.split("#")
        const file = path === "" ? join(root, page) : join(root, dirname(page), path)
        return !existsSync(file) || (anchor !== undefined && !anchorsOf(file).includes(anchor))
      })
      .map(([, link]) => ({ page, link }))
  )
  expect(broken).toEqual([])
})
