import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { toCipher } from "../encryption/cipher.ts"
import { type Encryption, makeKeyring } from "../encryption/Keyring.ts"
import type { EngineService } from "../runtime/contract/service.ts"
import { type EngineOptions, makeEngine } from "../runtime/engine/makeEngine.ts"
import type { StoreError } from "../runtime/model/WorkflowError.ts"
import type { Dialect } from "./sql/Dialect.ts"
import { makeSqlStore } from "./sql/store.ts"
import { withEncryption } from "./withEncryption.ts"

/** What the engine on either database may be told. */
export interface DatabaseOptions extends EngineOptions {
  /** `false` leaves a store of an earlier format as it is. It can then be read, and not written. */
  readonly migrate?: boolean | undefined
  /** Keeps values out of the database in plain text. What was stored without it still reads. */
  readonly encryption?: Encryption | undefined
}

/** The engine on a database. Its keys are checked before that is opened. */
export const engineOn = Effect.fnUntraced(function* (
  open: Effect.Effect<Dialect, StoreError, Scope.Scope>,
  options: DatabaseOptions
): Effect.fn.Return<EngineService, StoreError, Scope.Scope> {
  const cipher = toCipher(yield* makeKeyring(options.encryption))
  const store = makeSqlStore(yield* open)
  return { ...(yield* makeEngine(cipher ? withEncryption(store, cipher) : store, options)), cipher }
})
