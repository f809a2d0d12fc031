// Checks a store's runs, in a process of its own.
import { Effect } from "effect"
import { Worker } from "../../dist/index.js"
import { engineFor } from "../../test/support/app.ts"
import { handlers } from "./checked.ts"

const start = performance.now()
const result = await Effect.runPromise(Effect.provide(Worker.check(handlers), engineFor(JSON.parse(process.argv[2]))))
process.send({ ...result, seconds: (performance.now() - start) / 1000 }, () => process.disconnect())
