import {
  type BundleOptions,
  type BundlerPlugin,
  bundleWorkflowCode,
  DefaultLogger,
  type WorkflowBundle
} from "@temporalio/worker"
import * as Cache from "effect/Cache"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { mkdtemp, rm, writeFile } from "node:fs/promises"
import { createRequire } from "node:module"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { NamedPolicies } from "../../policy/resources.ts"
import { ownNames } from "../../runtime/model/builtIn.ts"
import type { Registry } from "../../runtime/model/handler.ts"
import { StoreError } from "../../runtime/model/WorkflowError.ts"
import type { BundleSettings } from "../sandbox/sandbox.ts"

/**
 * Straight after it is configured, Temporal's bundler copies all of `node:fs`, and Node warns that `fs.F_OK` is
 * deprecated. This mutes such warnings until the next microtask.
 */
const quiet: BundlerPlugin = {
  name: "effect-pulse",
  configureBundler: (options) => {
    if (!process.noDeprecation && Reflect.set(process, "noDeprecation", true))
      queueMicrotask(() => void (process.noDeprecation = false))
    return options
  }
}

type Config = Parameters<NonNullable<BundleOptions["webpackConfigHook"]>>[0]

/**
 * Temporal's bundler replaces webpack's file system with one that has no cache, so a build would read the same few
 * `package.json` files some 8,000 times. This puts webpack's cache back in front.
 */
const cachedFiles: NonNullable<Config["plugins"]>[number] = (compiler) => {
  type Files = typeof compiler.inputFileSystem
  const Cached = compiler.inputFileSystem!.constructor as new (files: Files, millis: number) => Files
  compiler.hooks.beforeRun.tap("effect-pulse", () => {
    compiler.inputFileSystem = new Cached(compiler.inputFileSystem, 60_000)
  })
}

/** Runs in the sandbox before Effect loads. */
const prelude = [
  // If `FinalizationRegistry` exists, Effect's HTTP client makes one as it loads, and the sandbox's version throws.
  "globalThis.FinalizationRegistry = undefined",
  // Effect notes once whether it may set this, and Temporal freezes `Error` only afterwards.
  'Object.defineProperty(Error, "stackTraceLimit", { writable: false })',
  // The sandbox has a `Date` and a `Math.random` of the run's own, and no `crypto`.
  'import { uuid4 } from "@temporalio/workflow"',
  "globalThis.crypto ??= { randomUUID: uuid4 }"
].join("\n")

/** The global from which a bundle takes the settings of its worker. */
const settingsName = "__pulseSettings"

const build = async (module: string | undefined, errors: Array<string>): Promise<WorkflowBundle> => {
  const folder = await mkdtemp(join(tmpdir(), "pulse-bundle-"))
  const entry = join(folder, "workflows.js")
  const own = ["sandbox", "gateWorkflows"].map((name) => join(import.meta.dirname, "../sandbox", name))
  const [sandbox, gates, user] = [...own, module ?? "./first.js"].map((value) => JSON.stringify(value))

  await writeFile(join(folder, "first.js"), prelude)
  await writeFile(
    entry,
    `import "./first.js"; import { makeWorkflow } from ${sandbox}; import { withGates } from ${gates}; import * as user from ${user}; export default withGates(makeWorkflow(user, ${settingsName}))`
  )
  return bundleWorkflowCode({
    workflowsPath: entry,
    plugins: [quiet],
    // Otherwise each run would load Effect anew.
    preloadModules: [entry],
    logger: new DefaultLogger(
      "ERROR",
      ({ message }) => void errors.push(...(message.match(/^\W*ERROR.* in .*\n.*/gm) ?? []))
    ),
    webpackConfigHook: (config) => ({
      ...config,
      plugins: [...config.plugins!, cachedFiles],
      // There is no second build, so webpack need not note what each module depends on.
      cache: false,
      // Stack traces need only the positions. The sources would be half of the bundle.
      devtool: "inline-nosources-source-map",
      // The entry lies outside the project, and must still find Temporal.
      resolve: {
        ...config.resolve,
        modules: [...config.resolve!.modules!, ...createRequire(import.meta.url).resolve.paths("@temporalio/workflow")!]
      },
      // Temporal freezes the exports of preloaded modules, but Effect writes caches to its objects. Concatenated into
      // one module, Effect has no exports to freeze.
      optimization: { ...config.optimization, sideEffects: true, usedExports: true, concatenateModules: true },
      // Drops the loader of libraries' source maps, which takes longer than the rest of the build.
      module: {
        ...config.module,
        rules: config.module!.rules!.filter((rule) => (rule as { enforce?: string }).enforce !== "pre")
      }
    })
  }).finally(() => rm(folder, { recursive: true }))
}

const tryBuild = (module: string | undefined): Effect.Effect<WorkflowBundle, StoreError> => {
  const errors: Array<string> = []
  return Effect.tryPromise({
    try: () => build(module, errors),
    catch: (cause) =>
      new StoreError({
        cause,
        message: `${module ?? "The code of jobs"} cannot be bundled. It must import nothing that needs Node, so keep activity handlers out of it. ${errors[0] ?? String(cause).split("These modules")[0]}`
      })
  })
}

/** A build takes seconds. A process loads a module only once, so all its workers share one build of that module. */
const builds = Effect.runSync(
  Cache.makeWith(tryBuild, { capacity: 32, timeToLive: (exit) => (Exit.isSuccess(exit) ? Infinity : 0) })
)

/** The first of a worker's workflows that its bundle lacks. */
export const firstUnbundled = (
  { workflows }: Registry,
  bundled: ReadonlyMap<string, unknown> | undefined
): string | undefined => ownNames(workflows).find((name) => !bundled?.has(name))

/** The settings of a bundle, with the named policies in context. */
export const bundleSettings = (lease: number, isEncrypted: boolean): Effect.Effect<BundleSettings> =>
  NamedPolicies.useSync((policies) => ({ lease, isEncrypted, policies: [...policies] }))

/** A bundle's code with a statement that runs before any of its workflows is loaded. */
const withStatement = (code: string, statement: string): string => {
  const sourceMapAt = code.lastIndexOf("//# sourceMappingURL=")
  return `${code.slice(0, sourceMapAt)};${statement}\n${code.slice(sourceMapAt)}`
}

/**
 * A bundle's code for the queue of gates and lines, which runs no user's code. Temporal's SDK maps a stack to its
 * sources for each promise, and makes several for each signal. A line that has collected signals would spend its five
 * seconds on those stacks.
 */
export const withoutStacks = (code: string): string => withStatement(code, "Error.stackTraceLimit = 0")

/** A bundle's code with the settings that depend on the cluster. */
export const forCluster = ({ isInSql }: Pick<BundleSettings, "isInSql">, code: string): string =>
  isInSql ? withStatement(code, `globalThis.${settingsName}.isInSql = true`) : code

/** Bundles a module of workflow handlers for Temporal's sandbox. Without one, the bundle runs only jobs. */
export const bundle = (
  module: string | undefined,
  settings: BundleSettings
): Effect.Effect<WorkflowBundle, StoreError> =>
  Effect.map(Cache.get(builds, module), ({ code }) => ({
    code: withStatement(code, `globalThis.${settingsName} = ${JSON.stringify(settings)}`)
  }))
