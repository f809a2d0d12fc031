// The actions that send a run a signal, or a request to one of its updates.
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { signalsAwaited } from "../diagnosis/narrate.ts"
import { checkName } from "../internal/checks.ts"
import { formatMillis } from "../internal/duration.ts"
import { parseExactJson } from "../internal/numbers.ts"
import { hideSecrets } from "../internal/secrets.ts"
import { messageOf, quoted } from "../internal/text.ts"
import { Engine } from "../runtime/contract/service.ts"
import { sendUntyped, untypedRequest } from "../runtime/contract/untyped.ts"
import { problemOf } from "../runtime/decider/outcome.ts"
import type { Outcome } from "../runtime/model/history.ts"
import { checkbox } from "./action.ts"
import { type Html, markup } from "./html.ts"
import type { Report } from "./report.ts"
import { isOpen, type RunAction } from "./runAction.ts"

const valueField = (form: URLSearchParams): Html =>
  markup`<label>Value, as JSON; empty for none<textarea name="value" rows="5">${form.get("value") ?? ""}</textarea></label>`

/** Throws a `RangeError` on text that is no JSON, or that has a number which would be rounded. */
const valueIn = (form: URLSearchParams): Schema.Json =>
  Result.getOrThrowWith(
    Result.try(() => parseExactJson(form.get("value")?.trim() || "null")),
    (error) => new RangeError(`The value must be JSON, such as {"by":"sales"} or "text": ${messageOf(error)}.`)
  )

/** Sends a signal. A name that the run does not wait for is likely a slip, so it has to be confirmed. */
export const signal: RunAction = {
  name: "Signal",
  sends: true,
  suits: isOpen,
  preview({ awaitedSignals, awaitedUpdates }, form) {
    const name = form.get("signal") ?? (awaitedSignals.length === 1 ? awaitedSignals[0] : undefined)
    const isUnawaited = name === undefined ? awaitedSignals.length === 0 : !awaitedSignals.includes(name)
    const updates =
      awaitedUpdates && markup` <b>No signal reaches its update ${quoted(awaitedUpdates)}: use Update.</b>`
    return Effect.succeed({
      effect: markup`The run gets one signal. ${signalsAwaited(awaitedSignals)} A value that does not fit the signal's Schema parks the run.${updates}`,
      fields: markup`<label>Signal<input name="signal" list="awaited" required value="${name}"></label>
        <datalist id="awaited">${awaitedSignals.map((each) => markup`<option value="${each}">`)}</datalist>
        ${valueField(form)}
        ${isUnawaited && checkbox("early", "Send it although the run does not wait for this name", form)}`,
      shown: Object.fromEntries(awaitedSignals.map((each) => [`signal ${each}`, ""]))
    })
  },
  perform({ awaitedSignals, id }, { form, key, shown }) {
    const [name, value] = [form.get("signal") ?? "", valueIn(form)]
    const isAwaited = shown.has(`signal ${name}`) || awaitedSignals.includes(name)
    if (!isAwaited && !form.has("early"))
      throw new RangeError(
        `The run does not wait for a signal "${name}". ${signalsAwaited(awaitedSignals)} Correct the name, or confirm it below.`
      )
    return Effect.as(sendUntyped(id, name, value, { key }), {
      verdict: "done",
      words: `Signal "${name}" is stored for run "${id}".${isAwaited ? "" : " It stays unread until the run asks for it."}`
    })
  }
}

/** How many milliseconds the page waits for an update's answer. */
const answerWithin = 10_000

const toReport = (id: string, name: string, outcome: Outcome | undefined): Report => {
  if (outcome === undefined)
    return {
      verdict: "waiting",
      words: `Run "${id}" has not answered request "${name}" within ${formatMillis(answerWithin)}. Its page says why. Reload this one to wait for the answer, which sends no second request.`
    }
  if (outcome._tag === "Succeeded")
    return { verdict: "done", words: `Run "${id}" has answered request "${name}".`, answer: outcome.value }
  const refused = `Run "${id}" has refused request "${name}".`
  return outcome._tag === "Failed"
    ? { verdict: "refused", words: refused, answer: outcome.error }
    : { verdict: "refused", words: `${refused} ${problemOf(id, outcome)}` }
}

/** Sends a request to an update that the run waits for, and shows its answer. */
export const update: RunAction = {
  name: "Update",
  sends: true,
  engineAnswersRepeats: true,
  suits: ({ awaitedUpdates }) => awaitedUpdates !== undefined,
  preview({ awaitedUpdates = [] }, form) {
    const option = (name: string): Html =>
      markup`<option value="${name}" ${name === form.get("update") && "selected"}>${name}</option>`
    return Effect.succeed({
      effect:
        "The run gets one request, and the next page shows its answer. A value that does not fit the update's Schema parks the run.",
      confirm: "Send the request",
      fields: markup`<label>Update<select name="update">${awaitedUpdates.map(option)}</select></label>${valueField(form)}`
    })
  },
  perform: Effect.fnUntraced(function* ({ id }, { form, key }) {
    const name = checkName("An update's name", form.get("update") ?? "")
    const request = yield* untypedRequest(id, name, valueIn(form), { key })
    const outcome = yield* Effect.timeoutOption((yield* Engine).request(request), answerWithin)
    return toReport(id, name, hideSecrets(Option.getOrUndefined(outcome)))
  })
}
