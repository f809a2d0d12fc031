// The name of a line, and the lines that a run's children must not join.
import * as Hex from "effect/encoding/Hex"
import { digestOf } from "../../internal/ids.ts"
import type { InOrder } from "./inOrder.ts"

/** The stored name of a key's line. It is a digest, because a key may be long or personal. */
export const lineOf = ({ key }: Pick<InOrder, "key">): string => Hex.encode(digestOf(key))

/** The part of a run's start that names lines. */
export interface InLines {
  readonly inOrder?: InOrder
  /** The lines of the ancestors that wait for this run: its parent, unless this run is detached, and so on upwards. */
  readonly linesAbove?: ReadonlyArray<string>
}

/** The lines that cannot go on before a run has ended. */
export const linesHeldBy = ({ inOrder, linesAbove = [] }: InLines): ReadonlyArray<string> =>
  inOrder === undefined ? linesAbove : [...linesAbove, lineOf(inOrder)]

/** The `InLines` fields of a start, without absent or empty fields. */
export const inLines = (inOrder: InOrder | undefined, linesAbove: ReadonlyArray<string> = []): InLines => ({
  ...(inOrder && { inOrder }),
  ...(linesAbove.length > 0 && { linesAbove })
})

/** Why a child is refused a line that one of its ancestors holds. */
export const heldByAncestor: string =
  "its inOrder key is held by its parent, or by a run above that, so each would wait for the other for ever. " +
  "Give the child another key or none, or start it with detached: true."
