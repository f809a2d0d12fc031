// Keeps the definitions that workers publish. A worker stores them once, so its renewals do not carry them.
import type * as Effect from "effect/Effect"
import type { Publication } from "../../contract/definitions.ts"
import type { StoreError } from "../../model/WorkflowError.ts"

/** What one worker has published. */
export interface CatalogRow extends Pick<Publication, "taskList" | "catalog" | "publishedAt"> {
  readonly worker: string
}

/** A store that no other process can open has neither of these. */
export interface Catalogs {
  /** It removes the rows of the task list's stopped workers that have the same catalog, or are no longer on record. */
  readonly saveCatalog?: (row: CatalogRow) => Effect.Effect<void, StoreError>
  readonly catalogs?: () => Effect.Effect<ReadonlyArray<CatalogRow>, StoreError>
}
