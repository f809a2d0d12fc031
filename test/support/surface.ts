// What a built package offers to its users, as lists of names.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { run } from "./processes.ts"

const listValues = `
  import manifest from "./package.json" with { type: "json" }
  const values = {}
  for (const [entry, file] of Object.entries(manifest.exports)) {
    const name = manifest.name + entry.slice(1)
    values[entry] = file.endsWith(".js") ? Object.keys(await import(name)) : (await import(name, { with: { type: "json" } }), [])
  }
  const testing = await import("effect-pulse/testing")
  for (const [name, module] of Object.entries(testing)) values["./testing " + name] = Object.keys(module)
  const { Activity, RestClient, Sftp, Signal, Workflow } = await import("effect-pulse")
  const made = { TestSftp: testing.TestSftp.make() }
  for (const [name, module] of Object.entries({ Activity, RestClient, Sftp, Signal, Workflow })) made[name] = module.make("a")
  for (const [name, object] of Object.entries(made)) values[name + ".make()"] = Object.keys(object).filter((key) => key[0] !== "~").sort()
  console.log(JSON.stringify(values))`

/** The values of each entry point, and the members of each kind of definition and client. */
export const exportedValues = async (cwd) =>
  JSON.parse((await run("node", ["--no-warnings", "--input-type=module", "-e", listValues], { cwd })).output)

/** The flags of each command. The completion script has them all, which saves starting a process for each `--help`. */
export const commands = async (cwd) => {
  const { bin } = JSON.parse(readFileSync(join(cwd, "package.json"), "utf8"))
  const { output } = await run("node", [bin.pulse, "--completions", "fish"], { cwd })
  const flags = {}
  for (const [, condition, rest] of output.matchAll(/^complete -c pulse -n '(.*?)' (.*)$/gm)) {
    const path = Array.from(condition.matchAll(/(?<!not )__fish_seen_subcommand_from ([\w-]+)/g), ([, name]) => name)
    const [, long, short] = /^-l ([\w-]+)(?: -s (\w))?/.exec(rest) ?? []
    const known = (flags[["pulse", ...path].join(" ")] ??= [])
    if (long !== undefined && !long.startsWith("no-")) known.push(`--${long}`, ...(short ? [`-${short}`] : []))
  }
  // Every command inherits the flags of `pulse`.
  const own = (name, all) => (name === "pulse" ? all : all.filter((flag) => !flags.pulse.includes(flag)))
  return Object.fromEntries(Object.entries(flags).map(([name, all]) => [name, own(name, all)]))
}

const makeStore = `
  import * as Effect from "effect/Effect"
  import * as Sqlite from "effect-pulse/Sqlite"
  import * as Workflow from "effect-pulse/Workflow"
  const start = Workflow.make("Flow").start(undefined, { id: "one" })
  await Effect.runPromise(Effect.provide(start, Sqlite.layer({ filename: process.argv[1] })))`

/** The status and the media type with which the dashboard of a new store, which has the run "one", answers each path. */
export const routes = async (cwd, db, paths) => {
  await run("node", ["--input-type=module", "-e", makeStore, db], { cwd })
  const server = spawn("node", ["bin/pulse.js", "dashboard", "--port", "0", "--json", "--db", db], { cwd })
  try {
    const { url } = JSON.parse((await once(server.stdout, "data"))[0])
    const replies = await Promise.all(paths.map((path) => fetch(new URL(path, url))))
    return Object.fromEntries(
      replies.map(({ headers, status }, index) => [
        paths[index],
        `${status} ${headers.get("content-type").split(";")[0]}`
      ])
    )
  } finally {
    server.kill("SIGKILL")
  }
}
