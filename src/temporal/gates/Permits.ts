// A worker's shares of one limit. The worker tells the gate only how many shares it holds, so a lost message leaks no
// share.
import { WithStartWorkflowOperation } from "@temporalio/client"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { uniqueId } from "../../internal/ids.ts"
import type { StoreError } from "../../runtime/model/WorkflowError.ts"
import { onGateQueue, persistently } from "./gateClient.ts"
import { type Answers, type Ask, askUpdate, gateWorkflow, type Holding, holdSignal } from "../protocol/gateProtocol.ts"
import type { Link } from "../connection/link.ts"

/** An attempt's share. */
export interface Permit {
  /**
   * Gives 0 and counts the start if the attempt may start now, or else the milliseconds to wait. `undefined` means that
   * the share is no longer valid.
   */
  readonly start: () => number | undefined
}

/**
 * Asks for a share, which is held until the Scope closes. It gives `undefined` if the attempt has to wait in the lobby.
 * `onLapse` must stop the attempt, because the gate is about to give its share to another attempt.
 */
export type Permits = (ask: Ask, onLapse: () => void) => Effect.Effect<Permit | undefined, never, Scope.Scope>

interface Share {
  readonly ask: Ask
  readonly onLapse: () => void
  /** When the attempt may start. */
  readonly answer: Deferred.Deferred<number | undefined>
  hasLapsed?: boolean
}

const mostAsks = 500

/** Timers are coarse, so under a high rate the attempts of this many milliseconds start together. */
const burst = 10

/** A start that is this many milliseconds late is given up, since it would crowd the starts of other workers. */
const latestStart = 2000

const now = (): number => performance.now()

/**
 * Keeps the shares of one gate until the Scope closes. Attempts that ask while a message is under way share the next
 * message.
 */
export const makePermits = Effect.fnUntraced(function* (
  link: Link,
  gate: string,
  lease: number
): Effect.fn.Return<Permits, never, Scope.Scope> {
  const client = link.plain.workflow
  const holder = uniqueId(yield* Effect.context<never>())
  const hasChanges = yield* Latch.make()
  const [asking, held] = [new Set<Share>(), new Set<Share>()]
  const onGate = { ...onGateQueue, workflowId: gate }
  /** The version of the latest message. */
  let sent = 0
  /** The version of the latest message that has arrived. */
  let confirmed = 0
  /** How many shares the gate counts for this holder, as of the `confirmed` message. */
  let told = 0
  /** When the lease ends. */
  let validUntil = -Infinity
  /** How often the lease has lapsed. */
  let lapses = 0
  let lastStart = -Infinity

  const checkLease = (): void => {
    if (now() < validUntil) return
    lapses++
    validUntil = now() + lease
    for (const share of held) {
      share.hasLapsed = true
      share.onLapse()
    }
  }
  /** Each message that arrives renews the lease from when it was sent. */
  const send = <A>(version: number, request: (holding: Holding) => Promise<A>): Effect.Effect<A, StoreError> =>
    Effect.suspend(() => {
      const [sentAt, holding] = [now(), { holder, version, shares: held.size, lease }]
      return Effect.map(
        link.call(() => request(holding)),
        (reply) => {
          checkLease()
          validUntil = Math.max(validUntil, sentAt + lease)
          return reply
        }
      )
    })
  // A signal is stored even while no worker runs the gate, so a gate's outage interrupts no attempt.
  const signal = (holding: Holding): Promise<Answers> =>
    client.signalWithStart(gateWorkflow, { ...onGate, signal: holdSignal, signalArgs: [holding] }).then(() => [])
  const update = (holding: Holding, asks: ReadonlyArray<Ask>): Promise<Answers> =>
    client.executeUpdateWithStart<() => Promise<void>, Answers, [Holding, ReadonlyArray<Ask>]>(askUpdate, {
      args: [holding, asks],
      startWorkflowOperation: new WithStartWorkflowOperation(gateWorkflow, {
        ...onGate,
        workflowIdConflictPolicy: "USE_EXISTING"
      })
    })

  const exchange = Effect.gen(function* () {
    hasChanges.closeUnsafe()
    if (asking.size === 0 && held.size === told && sent === confirmed) return
    if (held.size === 0) validUntil = now() + lease
    checkLease()
    const [batch, shares, lapsesBefore] = [[...asking].slice(0, mostAsks), held.size, lapses]
    const asks = batch.map(({ ask }) => ask)
    const answers = yield* send(++sent, (holding) => (asks.length > 0 ? update(holding, asks) : signal(holding)))
    ;[confirmed, told] = [sent, shares + asks.length - answers.filter((startsIn) => startsIn === null).length]
    for (const [index, startsIn] of answers.entries()) {
      const share = batch[index]!
      // The gate may have forgotten a share that it gave before a lapse, so the worker asks for that share again.
      if ((startsIn !== null && lapses !== lapsesBefore) || !asking.delete(share)) continue
      if (startsIn !== null) held.add(share)
      Deferred.doneUnsafe(share.answer, Effect.succeed(startsIn === null ? undefined : now() + startsIn))
    }
    hasChanges.openUnsafe()
  })

  const renew = Effect.suspend(() => {
    if (held.size + asking.size === 0) return Effect.sleep(lease / 3)
    checkLease()
    const left = validUntil - now()
    if (left > (2 * lease) / 3) return Effect.sleep(left - (2 * lease) / 3)
    const renewal = Effect.catch(send(confirmed, signal), () => Effect.sleep(lease / 10))
    return Effect.asVoid(Effect.timeoutOption(renewal, left))
  })

  yield* Effect.addFinalizer(() => Effect.ignore(Effect.timeout(exchange, "2 seconds")))
  yield* Effect.forkScoped(Effect.forever(hasChanges.whenOpen(persistently(exchange, "their limit cannot be asked"))))
  yield* Effect.forkScoped(Effect.forever(renew))

  const start = (share: Share, startsAt: number): number | undefined => {
    checkLease()
    const { spacing = 0 } = share.ask
    const [at, time] = [Math.max(startsAt, lastStart + spacing), now()]
    if (share.hasLapsed || (spacing > 0 && Math.max(at, time) > startsAt + latestStart)) return undefined
    if (time < at) return at - time
    lastStart = Math.max(at, time - burst)
    return 0
  }

  return Effect.fnUntraced(function* (ask, onLapse) {
    const share: Share = { ask, onLapse, answer: yield* Deferred.make<number | undefined>() }
    const change = (edit: () => void): Effect.Effect<unknown> => Effect.andThen(Effect.sync(edit), hasChanges.open)
    yield* Effect.acquireRelease(
      change(() => asking.add(share)),
      () => change(() => asking.delete(share) || held.delete(share))
    )
    const startsAt = yield* Deferred.await(share.answer)
    return startsAt === undefined ? undefined : { start: () => start(share, startsAt) }
  })
})
