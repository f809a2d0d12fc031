// The `pulse` command. A process of its own costs half a second, so most tests run it in theirs.
import { format } from "node:util"
import { ConfigProvider, Console, Effect } from "effect"
import { runCommand } from "../../src/cli/command.ts"
import { Invocation } from "../../src/cli/root.ts"
import { bareEnv, run } from "./processes.ts"

/** Runs the command in this process with only these variables, and gives its exit code and all that it printed. */
export const runPulse = async (args, env = {}) => {
  const invocation = { argv: ["node", "pulse", ...args], env, exitCode: 0 }
  const [stdout, stderr] = [[], []]
  const printTo =
    (lines) =>
    (...values) =>
      void lines.push(`${format(...values)}\n`)
  await runCommand.pipe(
    Effect.provideService(Invocation, invocation),
    Effect.provideService(ConfigProvider.ConfigProvider, ConfigProvider.fromEnv({ env })),
    Effect.provideService(Console.Console, { ...console, log: printTo(stdout), error: printTo(stderr) }),
    Effect.runPromise
  )
  return { code: invocation.exitCode, output: [...stdout, ...stderr].join("") }
}

/** The same in a process of its own, as a user runs it. */
export const spawnPulse = (args, env = {}) => run("node", ["bin/pulse.js", ...args], { env: { ...bareEnv, ...env } })
