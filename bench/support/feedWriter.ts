// A worker in a process of its own, whose job writes the time to a feed.
import { Effect, Schema } from "effect"
import { Activity, Feed } from "../../dist/index.js"
import { runtimeFor } from "../engines/pulse.ts"

export const Times = Feed.make("Times", Schema.Finite)
export const Write = Activity.make("Write", { payload: { count: Schema.Int, pause: Schema.Int } })

/** In milliseconds, and the same in every process. */
export const now = () => performance.timeOrigin + performance.now()

if (process.argv[1] === import.meta.filename) {
  const write = Write.implement(
    Effect.fnUntraced(function* ({ count, pause }) {
      for (let left = count; left > 0; left--) {
        if (pause > 0) yield* Effect.sleep(pause)
        yield* Times.write(now())
      }
    })
  )
  await runtimeFor(JSON.parse(process.argv[2]), { handlers: [write] }).runPromise(Effect.void)
  process.on("disconnect", () => process.exit()).send("ready")
}
