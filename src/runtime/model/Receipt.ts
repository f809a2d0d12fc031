// How an engine takes a start or a signal once, however late it is repeated and whatever has become of its run.

/**
 * Numbers one of a sender's starts or signals. Those for one run are sent in the order of their numbers, each once the
 * one before it has been taken. So an engine need not remember them one by one.
 */
export interface Receipt {
  readonly sender: string
  /** It is compared as text. */
  readonly number: string
  /** The sender has settled all numbers below this one. */
  readonly settledBelow: string
  /** When it was given its number, which is before it was first sent. */
  readonly at: number
}
