// The workflows of limits, pauses and lines. They are not runs, and have no body.
import * as Temporal from "@temporalio/workflow"
import { Gate, type GateState, newGate, openedGate } from "./Gate.ts"
import {
  type Answers,
  type Ask,
  askUpdate,
  type Call,
  callActivity,
  type Called,
  gateOfPause,
  gateWorkflow,
  type Holding,
  holdSignal,
  pausesWorkflow
} from "../protocol/gateProtocol.ts"
import { LineWorkflow } from "./LineWorkflow.ts"
import { type LineState, lineWorkflow } from "../protocol/lineProtocol.ts"
import { applyOrder, isInForce, orderSignal, type PauseOrder, type StoredPause } from "../protocol/pauseLog.ts"

/**
 * The number of events after which a gate, and a workflow of pauses, continues as new. Every busy worker of a task list
 * reads the history of its pauses once a second.
 */
const [longestGate, longestPauses] = [2000, 100]

/**
 * Calls waiters from the lobby, which takes at most five seconds. If the activity fails, the gate assumes that it has
 * called no waiter.
 */
const call = (input: Call): Promise<Called> =>
  Temporal.scheduleActivity<Called>(callActivity, [input], {
    scheduleToCloseTimeout: "8 seconds",
    retry: { initialInterval: "1 second" }
  }).catch(() => ({ tickets: [], isEmpty: false }))

/**
 * The workflow of a gate. It ends once no share is held, its lobby has stayed empty and its rate would let the next
 * attempt start.
 */
const gate = async (state: GateState = newGate(Date.now())): Promise<void> => {
  const own = new Gate(state)
  let [hasChanged, wakeAt] = [true, Infinity]
  Temporal.setHandler(Temporal.defineSignal<[Holding]>(holdSignal), (holding) => {
    hasChanged = true
    own.hold(holding, Date.now())
  })
  Temporal.setHandler(Temporal.defineUpdate<Answers, [Holding, Array<Ask>]>(askUpdate), (holding, asks) => {
    hasChanged = true
    return own.ask(holding, asks, Date.now())
  })
  while (true) {
    await Temporal.condition(() => hasChanged)
    if (Temporal.workflowInfo().historyLength > longestGate) return Temporal.continueAsNew<typeof gate>(own.state)
    const step = own.next(Date.now())
    if (step._tag === "End") return
    if (step._tag === "Call") {
      const { firstIn, most, spacing } = step
      own.called(await call({ lobby: Temporal.workflowInfo().workflowId, most, firstIn, spacing }), Date.now())
      continue
    }
    hasChanged = false
    // Each renewal postpones the wake-up. A timer that fires early costs fewer events than a timer that is replaced
    // each time.
    if (step.until >= wakeAt) continue
    wakeAt = step.until
    void Temporal.sleep(Math.ceil(wakeAt - Date.now())).then(() => {
      hasChanged = true
      if (wakeAt === step.until) wakeAt = Infinity
    })
  }
}

/**
 * The workflow of a task list's pauses. It starts the gate of each pause that ends, and itself ends once no pause is in
 * force.
 */
const pauses = async (known: ReadonlyArray<StoredPause>): Promise<void> => {
  const ended: Array<StoredPause> = []
  Temporal.setHandler(Temporal.defineSignal<[PauseOrder]>(orderSignal), (order) => {
    const changed = applyOrder(known, order)
    if (changed && !order.isPaused) ended.push(changed[0])
    known = changed ?? known
  })
  const isLong = (): boolean => Temporal.workflowInfo().historyLength > longestPauses
  while (true) {
    await Temporal.condition(() => ended.length > 0 || !known.some(isInForce) || isLong())
    const pause = ended.shift()
    if (pause === undefined) break
    await Temporal.startChild(gateWorkflow, {
      workflowId: gateOfPause(pause),
      args: [openedGate(Date.now())],
      parentClosePolicy: "ABANDON"
    })
  }
  if (known.some(isInForce)) await Temporal.makeContinueAsNewFunc({ memo: Temporal.workflowInfo().memo! })(known)
}

const ownWorkflows = new Map<string, Temporal.Workflow>([
  [gateWorkflow, gate],
  [pausesWorkflow, pauses],
  [lineWorkflow, (state?: LineState) => new LineWorkflow(state).run()]
])

/**
 * Adds these workflows to the function that serves every other workflow type. They ignore a cancellation, which would
 * lose their state.
 */
export const withGates =
  (runs: Temporal.Workflow): Temporal.Workflow =>
  (...args) => {
    const own = ownWorkflows.get(Temporal.workflowInfo().workflowType)
    return own ? Temporal.CancellationScope.nonCancellable(() => own(args[0])) : runs(...args)
  }
