// A receipt lets an engine apply a start or a signal once, however late it is repeated, and even if its run is gone.

/**
 * Numbers one of a sender's starts or signals. The writes for one run are sent in the order of their numbers, each
 * after the previous write has been accepted. So an engine need not remember every write.
 */
export interface Receipt {
  readonly sender: string
  /** Numbers are compared as text. */
  readonly number: string
  /** The sender has settled all numbers below this one. */
  readonly settledBelow: string
  /** When the write got its number, which is before it was first sent. */
  readonly at: number
}
