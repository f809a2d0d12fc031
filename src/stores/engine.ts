import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { type KeyedCipher, toCipher } from "../encryption/cipher.ts"
import { type Encryption, makeKeyring } from "../encryption/Keyring.ts"
import { checkOptionNames, type OptionNames } from "../internal/options.ts"
import { cannotReencrypt } from "../runtime/contract/keys.ts"
import type { EngineService } from "../runtime/contract/service.ts"
import type { EngineWithTime } from "../runtime/contract/time.ts"
import { type EngineOptions, makeEngine } from "../runtime/engine/makeEngine.ts"
import type { Store } from "../runtime/engine/store/Store.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import { claimIds, refuseEarlierKey } from "./keyIds.ts"
import { keysOf, type KeysOptions } from "./keys.ts"
import type { Dialect } from "./sql/Dialect.ts"
import { isEncrypted, keyRequired, setEncrypted } from "./sql/encrypted.ts"
import { keyRecordsIn } from "./sql/keyRecords.ts"
import { makeSqlStore } from "./sql/store.ts"
import { withEncryption } from "./withEncryption.ts"

/** The keys of a database, and what to do with them. */
export interface DatabaseEncryption extends Encryption {
  /**
   * - `"on"`, the default, marks the store as encrypted. From then on it takes values only from processes that encrypt.
   * - `"off"` removes that mark, and writes plain text. The keys still decrypt what is stored.
   * - `"asStored"` encrypts if the store has the mark, and never changes it. That suits a tool that opens many stores.
   */
  readonly mode?: "on" | "off" | "asStored" | undefined
}

/** The options that the engine takes on SQLite and on PostgreSQL. */
export interface DatabaseOptions extends EngineOptions {
  /**
   * `false` refuses a store of an earlier format, in place of migrating it.
   *
   * A `pulse` command that only reads refuses too. After a migration every statement of an old process fails, because
   * the tables have new names. On PostgreSQL the migrating role must own the tables, and new tables get the owner and
   * the grants that all the others have. A million finished runs and 100,000 sleeping ones take about 40 seconds on
   * SQLite and 11 on PostgreSQL, on two cores.
   */
  readonly migrate?: boolean | undefined
  /**
   * Keeps values out of the database in plain text. What was stored without it still reads.
   *
   * The database refuses another key under an `id` that it knows. A ciphertext that has been changed or moved cannot be
   * read, except that a run's reports and orders share one place. A run that continues as new moves to the first key by
   * itself, and so do an outbox's rows when the outbox starts.
   *
   * A process with no key sees `(encrypted with key ID)` in place of each value. Its calls that read or store a value
   * fail with `Invalid`, and that includes a cancellation with a note.
   */
  readonly encryption?: DatabaseEncryption | undefined
}

/** The names of the `DatabaseOptions`. */
export const databaseOptionNames: OptionNames<DatabaseOptions> = {
  create: true,
  retention: true,
  migrate: true,
  encryption: true
}

const encryptionNames: OptionNames<DatabaseEncryption> = { keys: true, mode: true }

/** How long `checkKey` waits for the store. An outbox must take rows while the store is down. */
const keyCheckTimeout = "250 millis"

/** `checkKey` for a process that does not encrypt. While the store is silent, the store's last answer is used. */
const makeKeyCheck = (dialect: Dialect, wasEncrypted: boolean): Effect.Effect<void, StoreError> => {
  let isOn = wasEncrypted
  const refresh = Effect.map(isEncrypted(dialect), (found) => (isOn = found))
  // A query can be slow to stop, so it runs in its own fiber.
  return Effect.forkDetach(Effect.ignore(refresh)).pipe(
    Effect.flatMap((fiber) => Effect.timeoutOption(Fiber.await(fiber), keyCheckTimeout)),
    Effect.flatMap(() => (isOn ? keyRequired(dialect) : Effect.void))
  )
}

/** A tool that happens to have keys must neither decrypt a store nor enable its encryption. */
const notEncrypted = ({ name }: Dialect): StoreError =>
  cannotReencrypt(
    `${name} is not encrypted, and pulse does not change that. Start your app with the option encryption first.`
  )

/**
 * A tool may only be reading, so it registers the id of its key only at its first write. `check` runs before
 * `reencrypt`.
 */
const asTool = (
  dialect: Dialect,
  store: Store,
  cipher: KeyedCipher
): { readonly store: Store; readonly check: Effect.Effect<void, StoreError> } => {
  const [{ current }, records] = [cipher, keyRecordsIn(dialect)]
  if (current === null) return { store, check: notEncrypted(dialect) }
  let isClaimed = false
  const claim = Effect.map(claimIds(store, records, cipher, [current]), () => void (isClaimed = true))
  const commit: Store["commit"] = (writes) =>
    isClaimed || writes.every(({ _tag }) => _tag === "Follow")
      ? store.commit(writes)
      : Effect.flatMap(claim, () => store.commit(writes))
  return { store: { ...store, commit }, check: Effect.andThen(refuseEarlierKey(records, current), claim) }
}

/** The engine over any store, with the keys of one process. */
export const engineWithKeys = (
  store: Store,
  cipher: KeyedCipher | undefined,
  options: EngineOptions & KeysOptions = {}
): Effect.Effect<EngineWithTime, never, Scope.Scope> =>
  Effect.map(makeEngine(cipher ? withEncryption(store, cipher) : store, options), (engine) => ({
    ...engine,
    cipher,
    keys: keysOf(store, cipher, options)
  }))

/** The engine on a database. The keys are checked before the database is opened. */
export const engineOn = Effect.fnUntraced(function* (
  open: Effect.Effect<Dialect, StoreError, Scope.Scope>,
  options: DatabaseOptions
): Effect.fn.Return<EngineService, StoreError, Scope.Scope> {
  checkOptionNames("encryption", options.encryption, encryptionNames)
  const keyring = yield* makeKeyring(options.encryption)
  const mode = keyring.current && (options.encryption?.mode ?? "on")
  if (mode !== undefined && !["on", "off", "asStored"].includes(mode))
    return yield* new StoreError({ message: 'encryption.mode must be "on", "off" or "asStored".' })
  const dialect = yield* open
  const wasOn = yield* isEncrypted(dialect)
  const isOn = mode === "on" || (mode !== "off" && wasOn)
  const encrypts = isOn && mode !== undefined
  const [store, cipher] = [makeSqlStore({ ...dialect, encrypts }), toCipher(keyring, encrypts)]
  const [records, isTool] = [keyRecordsIn(dialect), mode === "asStored"]
  if (cipher && !isTool) yield* claimIds(store, records, cipher, Object.keys(cipher.fingerprints))
  if (isOn !== wasOn) yield* setEncrypted(dialect, isOn)

  const checkKey = encrypts ? undefined : makeKeyCheck(dialect, isOn)
  const tool = cipher && isTool ? asTool(dialect, store, cipher) : undefined
  const engine = yield* engineWithKeys(tool?.store ?? store, cipher, {
    ...options,
    erase: dialect.eraseReplaced,
    check: tool?.check ?? checkKey,
    outboxes: records.outboxes,
    addOutbox: cipher && !isTool ? records.addOutbox : undefined
  })
  if (checkKey === undefined) return engine
  const serve: EngineService["serve"] = (...args) => Effect.andThen(Effect.orDie(checkKey), engine.serve(...args))
  return { ...engine, checkKey, serve }
})
