import { digestOfJson } from "../../internal/digest.ts"
import type { SignalMessage } from "./history.ts"

/** The short name by which an operator discards a signal or a request that has parked its run. */
export const referenceOf = ({ key, signal }: SignalMessage): string => digestOfJson([signal, key]).slice(0, 12)
