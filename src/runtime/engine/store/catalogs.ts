// Keeps the definitions that workers publish. A worker stores them once, so its renewals do not carry them.
import type * as Effect from "effect/Effect"
import type { Publication } from "../../contract/definitions.ts"
import type { StoreError } from "../../model/WorkflowError.ts"

/** What one worker has published. */
export interface CatalogRow extends Pick<Publication, "taskList" | "catalog" | "publishedAt"> {
  readonly worker: string
}

/** A store that no other process can open has neither of these methods. */
export interface Catalogs {
  /**
   * Stores a worker's catalog. It also removes the rows of the task list's stopped workers that have the same catalog,
   * and of workers that the store no longer knows.
   */
  readonly saveCatalog?: (row: CatalogRow) => Effect.Effect<void, StoreError>
  readonly catalogs?: () => Effect.Effect<ReadonlyArray<CatalogRow>, StoreError>
}
