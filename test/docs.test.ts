import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs"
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

it("links only to files that exist", () => {
  const targets = Object.entries(pages).flatMap(([page, text]) =>
    Array.from(text.matchAll(/\]\((?!https?:|#)([^)#]+)/g), ([, target]) => join(root, dirname(page), target))
  )
  expect(targets.filter((target) => !existsSync(target))).toEqual([])
})
