// What the compiler shows to a user of the built package.
import { mkdirSync, readFileSync, symlinkSync } from "node:fs"
import { expect, it } from "vitest"
import manifest from "../package.json" with { type: "json" }
import { unexportedTypes } from "./support/declarations.ts"
import { folderWith } from "./support/files.ts"
import { root, run } from "./support/processes.ts"

it("exports every type that a signature names", () => {
  // Users pass these around and never look inside, so what is inside may change.
  const opaque = ["Engine", "Executor", "CurrentRun", "Code", "Encodes", "Outbox", "ExactlyOnce", "WatchedClient"]
  expect(unexportedTypes(root, opaque)).toEqual([])
})

it("loads the declarations of all public types from any entry point, so that tsc can name them", () => {
  const loads = (file, seen = new Set()) => {
    if (seen.has(file.href)) return seen
    seen.add(file.href)
    for (const [, path] of readFileSync(file, "utf8").matchAll(/(?:from |path=|import\()"(\.[^"]*?)(?:\.d)?\.ts"/g))
      loads(new URL(`${path}.d.ts`, file), seen)
    return seen
  }
  const declarationsOf = (entry) => new URL(`../${manifest.exports[entry].replace(/js$/, "d.ts")}`, import.meta.url)
  const isAlone = (entry) => !loads(declarationsOf(entry)).has(declarationsOf(".").href)
  const entries = Object.keys(manifest.exports).filter((entry) => !entry.endsWith(".json"))
  // Classification names only its own types.
  expect(entries.filter(isAlone)).toEqual(["./Classification"])
})

const prelude = `
  import { Context, Effect, FileSystem, Layer } from "effect"
  import { Activity, Engine, Runs, Worker, Workflow } from "effect-pulse"
  class Db extends Context.Service<Db, { readonly url: string }>()("Db") {}
  const [Flow, Step] = [Workflow.make("Flow"), Activity.make("Step")]`

const noEngine = `<"provide an engine, such as Sqlite.layer">' is not assignable to type 'never'.`
const noExecutor = `Type 'Executor<"call it in a workflow, or provide Activity.layerLocal">' is not assignable to type 'never'.`
const notInBody = (type) =>
  `Property '"use this service in an activity"' is missing in type '${type}' but required in type 'Starter<"use other services in an activity">'.`

const noSuccess = `Type 'number' is not assignable to type 'void | "no \`success\` Schema: declare one, or end with Effect.asVoid"'.`

const mistakes = {
  "Step.implement(() => Effect.succeed(Math.random()))": noSuccess,
  "Flow.implement(Effect.fn(function* () { return Math.random() }))": noSuccess,
  "Effect.runPromise(Flow.execute())": `Type 'Starter${noEngine}`,
  "Effect.runPromise(Runs.list())": `Type 'Engine${noEngine}`,
  "Effect.runPromise(Layer.launch(Worker.layer({ handlers: [] })))": `Type 'Engine${noEngine}`,
  "Effect.runPromise(Step.execute())": noExecutor,
  "Effect.runPromise(Effect.provide(Step.execute(), Engine.layerMemory))": noExecutor,
  "Flow.implement(() => Effect.andThen(Db, Step.execute()))": notInBody("Db"),
  "Flow.implement(Effect.fn(function* () { yield* Db }))": notInBody("Db"),
  "Flow.implement(() => Effect.asVoid(FileSystem.FileSystem))": `Type 'FileSystem' is not assignable to type 'Context<"use other services in an activity">'.`
}

it("names the fix in the last line of a common type error", async () => {
  const cwd = folderWith({ "main.mts": [prelude, ...Object.keys(mistakes)].join("\n") })
  mkdirSync(`${cwd}/node_modules`)
  symlinkSync(root, `${cwd}/node_modules/effect-pulse`)
  symlinkSync(`${root}/node_modules/effect`, `${cwd}/node_modules/effect`)
  const flags = "--noEmit --strict --skipLibCheck --module nodenext --pretty false".split(" ")
  const { output } = await run("tsc", [...flags, "main.mts"], { cwd })
  const errors = output.trim().split(/\n(?=\S)/)
  expect(errors.map((error) => error.split("\n").at(-1).trim())).toEqual(Object.values(mistakes))
})
