import { run } from "./processes.ts"

/**
 * Runs a module in a process where a dependency's source is edited as it loads, as a later release might have it.
 * Each edit is a pattern and its replacement. The module imports the built package, and prints JSON.
 */
export const runPatched = async (dependency, edits, source) => {
  const hook = `
    import { registerHooks } from "node:module"
    const edits = [${edits.map(([pattern, replacement]) => `[${pattern}, ${JSON.stringify(replacement)}]`)}]
    registerHooks({
      load(url, context, next) {
        const loaded = next(url, context)
        if (!url.includes("/node_modules/${dependency}/")) return loaded
        return { ...loaded, source: edits.reduce((text, edit) => text.replace(...edit), String(loaded.source)) }
      }
    })`
  const preload = `data:text/javascript,${encodeURIComponent(hook)}`
  const { code, output } = await run(
    "node",
    ["--no-warnings", "--import", preload, "--input-type=module", "-e", source],
    {
      timeout: 50_000
    }
  )
  if (code !== 0) throw new Error(`Exited with ${code}: ${output}`)
  return JSON.parse(output)
}
