// What an engine tells about its encryption keys, and how it reaches the values that they hold.
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Format } from "../model/sealed.ts"
import { StoreError } from "../model/WorkflowError.ts"

/** How many stored values one key still encrypts. */
export interface KeyUsage {
  /** The id of the key, or `null` for plain text. */
  readonly key: string | null
  readonly values: number
  /** How many of those values release 0.2 has tied only to their run, and not to their place in it. */
  readonly unbound: number
  /** The identities of the live workers that write with this key. Temporal does not know them. */
  readonly workers: ReadonlyArray<string>
}

/** How to move values to the current key. */
export interface ReencryptOptions {
  /**
   * Rewrites the store afterwards whatever its size, so that its free space keeps no earlier form of a value. A rewrite
   * holds up every write while it lasts, so by default only a store of at most 128 MiB is rewritten.
   */
  readonly rewrite?: boolean | undefined
  /** The ids of outboxes that are gone, or whose rows another call has moved. */
  readonly skipOutboxes?: ReadonlyArray<string> | undefined
}

/**
 * The size in bytes of the largest store that is rewritten by default. A file of that size held up writes for two
 * seconds.
 */
export const rewrittenBytes = 128 * 2 ** 20

/** The reason that is given when a store is too large to be rewritten by default. */
export const tooLargeToRewrite = "It is larger than 128 MiB. Repeat this with --rewrite, while no backup runs."

/** The result of moving the stored values to the current key. */
export interface Reencryption {
  readonly moved: number
  /**
   * How many values are not under the current key afterwards: they cannot be decrypted, or were written meanwhile. Each of
   * `otherOutboxes` counts as one, so 0 means that the other keys may be dropped.
   */
  readonly left: number
  /** The ids of the store's outboxes that this process does not have. Their rows may be under any key. */
  readonly otherOutboxes: ReadonlyArray<string>
  /** Whether the store has been rewritten. If not, its free space may keep earlier forms of values. */
  readonly erased: boolean
  /** Why the store has not been rewritten, and what to do. */
  readonly whyNotErased?: string
  /** What each key holds afterwards. */
  readonly usage: ReadonlyArray<KeyUsage>
}

/** A stored text that encryption covers. `owner` and `place` are what a `Cipher` binds the text to. */
export interface StoredValue {
  /** The primary key of its row. */
  readonly row: ReadonlyArray<string | number>
  readonly owner: string
  readonly place: string
  readonly text: string
}

/** Asks for the next values of a column, in the order of their rows. */
export interface ValuePage {
  readonly after: StoredValue["row"] | undefined
  /**
   * A text that begins with this prefix may be cut short after `headLength` characters. Unless the prefix is empty, the
   * text may also be left out.
   */
  readonly skip: string
}

/** The most rows in a page of values. */
export const valuesPerPage = 500

/** The number of characters at the start of a stored text that tell which key encrypts it. */
export const headLength = 80

/** A stored value, with the text that is to take its place. */
export interface Replacement extends StoredValue {
  readonly next: string
}

/** A column of values. */
export interface ValueColumn {
  /** The format of the value at a place. Without this function, all values are JSON. */
  readonly formatAt?: (place: string) => Format
  /** Gives an empty page only at the end. */
  readonly read: (page: ValuePage) => Effect.Effect<ReadonlyArray<StoredValue>, StoreError>
  /** Replaces the values that still have the text that was read, and counts them. It may pass over a row that is locked. */
  readonly replace: (values: ReadonlyArray<Replacement>) => Effect.Effect<number, StoreError>
}

/** The refusal of a process that cannot move values. */
export const cannotReencrypt = (why: string): StoreError =>
  new StoreError({ message: `No value has been moved. ${why}`, permanent: true })

/** The refusal to move values in a process that has no keys. */
export const hasNoKeys = (): StoreError =>
  cannotReencrypt("This process has no keys. Give it encryption.keys, or PULSE_KEYS for pulse.")

/** The keys of an engine that stores its values outside the process. */
export interface KeysService {
  readonly usage: Effect.Effect<ReadonlyArray<KeyUsage>, StoreError>
  readonly reencrypt: (options: ReencryptOptions) => Effect.Effect<Reencryption, StoreError>
  /** Moves the values of one column outside the store to the current key, and counts them. */
  readonly move: (column: ValueColumn) => Effect.Effect<number, StoreError>
  /** Makes `usage` and `reencrypt` cover the column of the outbox with this id, until the Scope closes. */
  readonly include: (column: ValueColumn, outbox?: string) => Effect.Effect<void, never, Scope.Scope>
  /** The ids of the outboxes that the store knows of, and that are not included. Temporal knows of none. */
  readonly otherOutboxes: Effect.Effect<ReadonlyArray<string>, StoreError>
}
