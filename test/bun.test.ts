import { expect, inject, it } from "vitest"

import { run } from "./support/processes.ts"
import { newSchema } from "./support/stores.ts"

it.each(["memory", "PostgreSQL"])(
  "runs a workflow with a retry, a request and a state on Bun, in %s",
  async (engine) => {
    const place = engine === "memory" ? [] : [inject("postgresUrl"), newSchema()]
    expect(await run("bun", ["test/support/smoke.ts", ...place])).toEqual({ code: 0, output: "2 3 done\n" })
  }
)
