// Two editors change a document each way: one is indexed by a debounced job, and the other by a debounced workflow.
import { Effect, Fiber, Schema } from "effect"
import { Activity, Runs, Workflow } from "../../src/index.ts"
import { DebounceReferee } from "./DebounceReferee.ts"
import { retried, startProcess } from "./processes.ts"

/** Each gives the key of its run. */
const shapes = { payload: { id: Schema.String, change: Schema.Int }, success: Schema.String }
const Index = Activity.make("Index", { ...shapes, retry: { maxAttempts: 2, delay: 200 } })
const Reindex = Workflow.make("Reindex", shapes)
const documents = { "document-job": Index, "document-workflow": Reindex }

export const edits = (world) => {
  const { keys, referee, roll } = world
  const judges = new Map(Object.keys(documents).map((id) => [id, new DebounceReferee(referee, id)]))
  referee.observe(({ ending, event, key, run }) => {
    if (ending) for (const judge of judges.values()) judge.onEnding(key)
    if (run?.workflow !== Index.name && run?.workflow !== Reindex.name) return
    const { change, id } = JSON.parse(keys.read(event, run.key, "event 0")).payload
    judges.get(id).onStored(change)
    // The editor loses the reply, so that it repeats its write after the other editor's.
    if (!world.calm && roll(3) === 0) world.line.caller.cut(roll(1000))
  })
  const index = Index.implement(({ change, id }, { idempotencyKey }) => {
    const key = idempotencyKey.replace(/-\d+$/, "")
    judges.get(id).onExecution(key, change)
    return Effect.delay(roll(5) === 0 ? Effect.fail({ status: 503 }) : Effect.succeed(key), roll(1500))
  })
  const stopped = new Set()

  const follow = (id, change, { result }) =>
    Effect.match(Effect.timeout(retried(result), "3 minutes"), {
      onSuccess: (key) => judges.get(id).onResult(change, key),
      onFailure({ _tag, reason }) {
        const isExcused = { Cancelled: stopped.has(id), Terminated: stopped.has(id), NotFound: referee.seen.Purged > 0 }
        if (_tag !== "ActivityError" && !isExcused[reason?._tag]) judges.get(id).onNoResult()
      }
    })

  /** A start that has failed may be stored, or may be yet. So it is not made again. */
  const edit = Effect.fnUntraced(function* (id) {
    const followed = []
    for (let left = 6; left > 0; left--) {
      yield* Effect.sleep(roll(roll(2) === 0 ? 300 : 3000))
      const change = judges.get(id).onChange()
      const debounce = { quiet: 1 + roll(600), atMost: 1000 }
      const started = yield* Effect.option(documents[id].start({ id, change }, { id, debounce, priority: 1 + roll(5) }))
      if (started._tag === "Some") followed.push(yield* Effect.forkChild(follow(id, change, started.value)))
      if (roll(20) > 0) continue
      stopped.add(id)
      yield* Effect.ignore(roll(2) === 0 ? Runs.cancel(id) : Runs.terminate(id))
    }
    yield* Fiber.joinAll(followed)
  })

  const start = Effect.gen(function* () {
    const editors = [world.client, yield* startProcess(world)]
    const editing = editors.flatMap((editor) => Object.keys(documents).map((id) => editor.fork(edit(id))))
    return Effect.asVoid(Fiber.joinAll(yield* Effect.all(editing)))
  })
  return { handlers: () => [index, Reindex.implement((payload) => Index.execute(payload))], start }
}
