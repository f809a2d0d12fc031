// A workflow does not declare its signals and updates. So a process notes those that it has defined with a secret, and its
// workers publish them for an operator's tools, which lack the Schemas.
import * as Result from "effect/Result"
import type { Codec } from "./codec.ts"
import type { Address } from "./history.ts"
import { type Channel, channelOf } from "./update.ts"

const channels = new Set<Channel>()

/** A recursive Schema may refer to a constant that is not set yet. Such a Schema is searched once a worker starts. */
const undecided: Array<readonly [Address, Codec]> = []

/** Notes a signal or an update, if the Schema of its value has a `Redacted`. */
export const noteChannel = (address: Address, codec: Codec): void => {
  const hasSecret = Result.try(() => codec.declaresSecret?.())
  if (Result.isFailure(hasSecret)) undecided.push([address, codec])
  else if (hasSecret.success) channels.add(channelOf(address))
}

/** The channels whose values have a secret, in order. */
export const secretChannels = (): Array<Channel> => {
  for (const [address, codec] of undecided.splice(0)) noteChannel(address, codec)
  return [...channels].sort()
}
