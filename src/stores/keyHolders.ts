// Finds which worker has which keys. Each worker's record lists its keys, so work can go to a worker that can decrypt
// it.
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Schema from "effect/Schema"
import { Census } from "../encryption/Census.ts"
import type { KeyedCipher } from "../encryption/cipher.ts"
import { countColumns } from "../encryption/columns.ts"
import { WorkerInfo } from "../runtime/contract/views.ts"
import type { Store, WorkerRow } from "../runtime/engine/store/Store.ts"
import { columnsOf, type KeyDuties } from "../runtime/engine/store/values.ts"
import { isBuiltIn } from "../runtime/model/builtIn.ts"
import { keyIdOf } from "../runtime/model/sealed.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"

/** What a worker that has keys stores about itself. */
const KeyedInfo = Schema.Struct({
  ...WorkerInfo.fields,
  /** The id of the key that the worker writes with. */
  current: Schema.optionalKey(Schema.NullOr(Schema.String)),
  fingerprints: Schema.optionalKey(Schema.Record(Schema.String, Schema.String))
})

const readInfo = Schema.decodeUnknownSync(Schema.fromJsonString(KeyedInfo))

/** A live worker. */
export interface KeyHolder extends Omit<WorkerRow, "info">, WorkerInfo {
  readonly current: string | null
  /** The fingerprints of the worker's keys, by their ids. */
  readonly keys: ReadonlyMap<string, string>
}

/** Adds the keys of a process to the record of one of its workers. */
export const withKeys = (info: string, { current, fingerprints }: KeyedCipher): string =>
  JSON.stringify({ ...JSON.parse(info), current, fingerprints })

/** The workers whose leases hold. */
export const keyHolders = (store: Store): Effect.Effect<Array<KeyHolder>, StoreError> =>
  Effect.map(store.workers(), (workers) =>
    workers.flatMap(({ info, ...row }) => {
      if (!row.alive) return []
      const { current = null, fingerprints = {}, ...told } = readInfo(info)
      return { ...row, ...told, current, keys: new Map(Object.entries(fingerprints)) }
    })
  )

/** Finds other workers for what this process cannot decrypt. */
export const findHolders = (store: Store, cipher: KeyedCipher): Pick<KeyDuties, "heirOf" | "heirOfTask"> => {
  const own = Object.keys(cipher.fingerprints)
  const serving = (taskList: string, kind: "workflows" | "activities", name: string) =>
    Effect.map(keyHolders(store), (workers) =>
      workers.filter((worker) => worker.taskList === taskList && (isBuiltIn(name) || worker[kind].includes(name)))
    )
  const oneWithAll = Effect.fnUntraced(function* (workers: ReadonlyArray<KeyHolder>, ids: ReadonlyArray<string>) {
    const able = workers.filter(({ keys }) => ids.every((id) => keys.has(id)))
    return able.length === 0 ? undefined : able[yield* Random.nextIntBetween(0, able.length - 1)]!.id
  })
  return {
    heirOf: Effect.fnUntraced(function* ({ job, key, taskList, workflow }, missingKey) {
      const workers = yield* serving(taskList, job ? "activities" : "workflows", workflow)
      if (workers.every(({ keys }) => [...keys.keys()].every((id) => own.includes(id)))) return undefined
      // An heir must have every key of the run. Otherwise two workers that each lack a key would pass the run back and
      // forth.
      const { usage } = yield* countColumns(new Census(), columnsOf(store, ["events", "messages"], key))
      const needed = [...usage.flatMap((used) => used.key ?? []), ...(missingKey ? [missingKey, ...own] : [])]
      return needed.every((id) => own.includes(id)) ? undefined : yield* oneWithAll(workers, needed)
    }),
    heirOfTask: ({ activity, spec, taskList }) =>
      Effect.flatMap(serving(taskList, "activities", activity), (workers) => oneWithAll(workers, [keyIdOf(spec)]))
  }
}
