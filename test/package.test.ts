import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { Record } from "effect"
import { expect, it } from "vitest"
import manifest from "../package.json" with { type: "json" }
import { codeIn } from "./support/docs.ts"
import { folderWith } from "./support/files.ts"
import { root, run, succeeded } from "./support/processes.ts"

const slow = { timeout: 240_000 }

const exportsInferredTypes = `
  import { Activity, Engine, Signal, Worker, Workflow } from "effect-pulse"
  import { TestEngine } from "effect-pulse/testing"
  export const [Flow, Step, Note] = [Workflow.make("Flow"), Activity.make("Step"), Signal.make("Note")]
  export const all = [Flow.execute(), Step.execute(), Note.receive, Workflow.runId, Activity.attempt] as const
  export const layers = [Worker.layer({ handlers: [] }), Engine.layerMemory, TestEngine.layer([])] as const`

const importsOneEntryPoint = `
  import * as Workflow from "effect-pulse/Workflow"
  import { Effect } from "effect"
  const Flow = Workflow.make("Flow")
  export const all = [Flow.implement(() => Effect.void), Flow.result("one"), Effect.catchTag(Flow.execute(), "WorkflowError", Effect.die)] as const`

/** The sources that the declaration maps in a folder point to. */
const mappedSources = (folder) =>
  readdirSync(folder, { recursive: true })
    .filter((file) => file.endsWith(".d.ts"))
    .flatMap((file) =>
      JSON.parse(readFileSync(join(folder, `${file}.map`), "utf8")).sources.map((source) =>
        join(folder, dirname(file), source)
      )
    )

/** npm installs every dev dependency to build from a git URL. Leaving out the tools of the tests halves its work. */
const neededToBuild = (name) => name === "typescript" || name.startsWith("@types/") || name in manifest.peerDependencies

/** The working tree as a repository of its own, so that nothing builds in the real one while other tests read it. */
const checkOut = async () => {
  const folder = folderWith()
  const { output } = await run("git", ["ls-files", "--cached", "--others", "--exclude-standard"])
  for (const file of output.trim().split("\n"))
    if (existsSync(`${root}/${file}`)) cpSync(`${root}/${file}`, `${folder}/${file}`)
  const devDependencies = Record.filter(manifest.devDependencies, (_, name) => neededToBuild(name))
  writeFileSync(`${folder}/package.json`, JSON.stringify({ ...manifest, devDependencies }))
  const identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
  for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "Test"]])
    await run("git", args, { cwd: folder })
  return folder
}

const runsReadmeFrom = async (source) => {
  const cwd = folderWith({ "package.json": '{ "type": "module" }' })
  const peers = ["effect", "@effect/platform-node"].map((name) => `${name}@${manifest.devDependencies[name]}`)
  expect(
    await run("npm", ["install", "--prefer-offline", "--no-audit", "--omit=optional", source, ...peers], { cwd })
  ).toEqual(succeeded)
  writeFileSync(`${cwd}/main.ts`, codeIn("README.md")[0])
  expect(await run("node", ["main.ts"], { cwd })).toEqual({
    code: 0,
    output: expect.stringMatching(/Retrying in.*Charged on attempt 2/s)
  })
  expect(
    await run(
      "node",
      [
        "-e",
        'await import("effect-pulse/NodeSftp"); await import("effect-pulse/testing"); await import("effect-pulse/Sqlite")'
      ],
      { cwd }
    )
  ).toEqual(succeeded)
  expect(await run("npx", ["--no", "--", "pulse", "list", "--db", "none.db"], { cwd })).toEqual({
    code: 4,
    output: expect.stringContaining("does not exist")
  })
  expect(["@temporalio", "@effect/sql-pg"].filter((name) => existsSync(`${cwd}/node_modules/${name}`))).toEqual([])
  return cwd
}

it(
  "builds from a git URL, passes publint and are-the-types-wrong, and runs the README's example once installed",
  slow,
  async () => {
    // npm installs from a git URL in the same two steps: it builds a tarball, and installs that.
    const [folder, url] = [folderWith(), `git+file://${await checkOut()}`]
    expect(await run("npm", ["pack", "--prefer-offline", "--no-audit", url], { cwd: folder })).toEqual(succeeded)
    const tarball = `${folder}/${readdirSync(folder).find((name) => name.endsWith(".tgz"))}`
    expect(await run("publint", ["run", tarball, "--strict"])).toEqual(succeeded)
    expect(await run("attw", [tarball, "--profile", "esm-only"])).toEqual(succeeded)
    const cwd = await runsReadmeFrom(tarball)
    // A library of the user's own must be able to name the types that it infers.
    cpSync(`${root}/examples/nightly.ts`, `${cwd}/nightly.ts`)
    writeFileSync(`${cwd}/app.ts`, exportsInferredTypes)
    const flags = "--declaration --emitDeclarationOnly --outDir out --strict --skipLibCheck --module nodenext".split(
      " "
    )
    cpSync(`${root}/test/types/library.ts`, `${cwd}/library.ts`)
    writeFileSync(`${cwd}/alone.ts`, importsOneEntryPoint)
    for (const files of [["app.ts", "nightly.ts", "library.ts"], ["alone.ts"]])
      expect(await run("tsc", [...flags, ...files], { cwd })).toEqual({ code: 0, output: "" })
    // "Go to definition" must arrive somewhere.
    const sources = mappedSources(`${cwd}/node_modules/effect-pulse/dist`)
    expect(sources).toContain(`${cwd}/node_modules/effect-pulse/src/runtime/Activity.ts`)
    expect(sources.filter((source) => !existsSync(source))).toEqual([])
  }
)

it("loads nothing but effect from its main entry point", async () => {
  const script = `
    import { registerHooks } from "node:module"
    registerHooks({ resolve: (name, context, next) => (/^[^.]/.test(name) && console.log(name.split("/")[0]), next(name, context)) })
    await import("./dist/index.js")`
  expect(new Set((await run("node", ["--input-type=module", "-e", script])).output.trim().split("\n"))).toEqual(
    new Set(["effect"])
  )
})
