// Follows docs/getting-started.md: its files are written as they stand, and its commands are typed into one shell.
import { spawn } from "node:child_process"
import { mkdirSync, readdirSync, symlinkSync } from "node:fs"
import { expect, it, onTestFinished, vi } from "vitest"
import { pages } from "./support/docs.ts"
import { folderWith } from "./support/files.ts"
import { bareEnv, root, run } from "./support/processes.ts"
import { freePort } from "./support/ports.ts"

const port = await freePort()
const page = pages["docs/getting-started.md"].replaceAll("3000", port)

/** The fenced blocks of one language in a text. */
const blocks = (language, text) =>
  Array.from(text.matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\`$`, "gms")), ([, code]) => code)

/** The commands under a heading, and a pattern for the output that the page shows there. */
const section = (heading) => {
  const text = page.split(/^## /m).find((part) => part.startsWith(`${heading}\n`))
  const pieces = blocks("text", text)[0].split(/[…\n]/).filter(Boolean)
  const shown = new RegExp(pieces.map((piece) => piece.replace(/[^\w ]/g, "\\$&")).join(".*"), "s")
  return { commands: blocks("sh", text), shown }
}

/** The page's files, with links to this package and its dependencies in place of `npm install`. */
const project = () => {
  const folder = folderWith({
    "package.json": '{ "type": "module" }',
    ...Object.fromEntries(blocks("ts", page).map((code) => [/^\/\/ (\S+)/.exec(code)[1], code]))
  })
  mkdirSync(`${folder}/node_modules/.bin`, { recursive: true })
  const links = {
    ...Object.fromEntries(
      ["effect", "@effect", "@types", "vitest", ".bin/vitest"].map((name) => [name, `${root}/node_modules/${name}`])
    ),
    "effect-pulse": root,
    ".bin/pulse": `${root}/bin/pulse.js`
  }
  for (const [name, target] of Object.entries(links)) symlinkSync(target, `${folder}/node_modules/${name}`)
  return folder
}

/** Opens a shell. The function that it gives types commands, and waits for their end and for the output expected. */
const shellIn = (cwd) => {
  const env = { ...bareEnv, HOME: cwd, NO_COLOR: "1", npm_config_offline: "true" }
  // The shell leads a process group of its own, so that its background jobs end with it.
  const shell = spawn("bash", { cwd, env, detached: true })
  onTestFinished(() => void process.kill(-shell.pid, "SIGKILL"))
  let output = ""
  for (const stream of [shell.stdout, shell.stderr]) stream.on("data", (chunk) => (output += chunk))
  return async (commands, expected = /^/) => {
    output = ""
    shell.stdin.write(`${commands}\necho "[exit $?]"\n`)
    await vi.waitFor(() => [/\[exit \d+\]/, expected].forEach((each) => expect(output).toMatch(each)), 30_000)
    return output
  }
}

const renderedPages = (output) => Array.from(output.matchAll(/page (\d+) of february/g), ([, number]) => Number(number))

const compile = (cwd) => {
  const flags = "--noEmit --strict --skipLibCheck --allowImportingTsExtensions --module nodenext --types node"
  return run("tsc", [...flags.split(" "), ...readdirSync(cwd).filter((name) => name.endsWith(".ts"))], { cwd })
}

it("starts a report, diagnoses it after kill -9, finishes it from its checkpoint, and tests it", async () => {
  const cwd = project()
  const type = shellIn(cwd)
  const [first, kill, diagnose, finish, test] = [
    "Run a report",
    "Kill the worker",
    "Ask why it is stuck",
    "Finish the report",
    "Test it"
  ].map(section)

  await type(first.commands[0], new RegExp(`Listening on http://127.0.0.1:${port}`))
  await type(first.commands[1], first.shown)
  const killed = await type(kill.commands[0], kill.shown)

  // The steps that follow mostly wait, so the compiler and the page's own test run beside them.
  const [diagnosed, compiled] = await Promise.all([type(diagnose.commands[0], diagnose.shown), compile(cwd)])
  expect(diagnosed.match(/^[A-Z_]+$/gm)).toEqual(["WORKER_DIED"])
  expect(compiled).toEqual({ code: 0, output: "" })

  const [finished, tested] = await Promise.all([
    type(finish.commands[0], finish.shown),
    shellIn(cwd)(test.commands[0], test.shown)
  ])
  const lastBeforeKill = renderedPages(killed + diagnosed).at(-1)
  expect(renderedPages(finished)[0]).toBeOneOf([lastBeforeKill, lastBeforeKill + 1])
  expect(tested).toContain("[exit 0]")

  await type(`${finish.commands[1]}wait`)
})
