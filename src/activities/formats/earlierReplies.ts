// A run may have passed a reply's numbers or an error's message on to a step, so its replay must read the reply as the
// first execution did.
import * as Context from "effect/Context"
import { CurrentRun, rulesIn } from "../../runtime/model/CurrentRun.ts"
import type { Request, StoredReply, Verb } from "../rest/definitions.ts"
import { hasLargeInteger, type Reader } from "../rest/reply.ts"
import { labelOf, labelWithPath } from "../rest/request.ts"

/** Format 1 rounded large integers, and did not mark its replies as `exact`. */
const isRounded = ({ body, exact }: StoredReply, context: Context.Context<never>): boolean => {
  const run = exact ? undefined : Context.getOrUndefined(context, CurrentRun)
  return run !== undefined && hasLargeInteger(body) && run.roundsIntegers()
}

/** How the caller with these services reads a reply. In formats 1 and 2 an error showed the URL's path and the body. */
export const readerIn = (
  context: Context.Context<never>,
  verb: Verb,
  request: Request,
  stored: StoredReply
): Reader => {
  const quotes = !rulesIn(context).checksRequests
  return { label: () => (quotes ? labelWithPath : labelOf)(verb, request), quotes, rounds: isRounded(stored, context) }
}
