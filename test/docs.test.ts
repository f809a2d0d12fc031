import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { afterAll, expect, it } from "vitest"
import { codeIn, pages } from "./support/docs.ts"
import { root, run, succeeded } from "./support/processes.ts"

// Inside the package, its own name resolves to what has been built.
const folder = join(root, ".docs-check")
const blocks = Object.keys(pages).flatMap((page) =>
  codeIn(page).map((code, index) => ({ code, file: `${page.replace(/\W/g, "-")}-${index + 1}.ts` }))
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

it("has only code that runs, unless it declares what it leaves out", async () => {
  const complete = blocks.filter(({ code }) => !/^declare |vitest/m.test(code))
  writeFileSync(join(folder, "all.js"), complete.map(({ file }) => `await import("./${file}")`).join("\n"))
  expect(await run("node", ["all.js"], { cwd: folder })).toEqual(succeeded)
})

it("links only to files that exist", () => {
  const targets = Object.entries(pages).flatMap(([page, text]) =>
    Array.from(text.matchAll(/\]\((?!https?:|#)([^)#]+)/g), ([, target]) => join(root, dirname(page), target))
  )
  expect(targets.filter((target) => !existsSync(target))).toEqual([])
})
