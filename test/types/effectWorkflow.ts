// Each name of docs/effect-workflow.md, beside its counterpart. The page's tables and prose are not compiled.
import { Deferred, Effect, Schema } from "effect"
import { Activity, Runs, Signal, Workflow } from "effect-pulse"
import { ClusterWorkflowEngine } from "effect/cluster"
import * as Theirs from "effect/workflow"

const payload = { id: Schema.String }
const TheirOrder = Theirs.Workflow.make("Order", { payload, idempotencyKey: ({ id }) => id })
const Order = Workflow.make("Order", { payload })
declare const attempt: Activity.Attempt

export const counterparts = [
  [Theirs.Activity.make({ name: "Charge", execute: Effect.void }), Activity.make("Charge").implement],
  [Theirs.DurableDeferred.make("Approved"), Signal.make("Approved")],
  [TheirOrder.execute({ id: "A" }, { discard: true }), Order.start({ id: "A" }, { id: "order:A" })],
  [
    TheirOrder.toLayer((_, executionId) => Effect.log(executionId)),
    Order.implement(() => Effect.asVoid(Workflow.runId))
  ],
  [TheirOrder.poll, Runs.describe],
  [TheirOrder.interrupt, Runs.cancel],
  [TheirOrder.resume, Runs.resume],
  [Theirs.Activity.retry, Activity.make("Charge", { retry: { maxAttempts: 3 } })],
  [Theirs.Activity.CurrentAttempt, attempt.number],
  [Theirs.Activity.idempotencyKey, attempt.idempotencyKey],
  [Theirs.Activity.raceAll, Effect.raceAll],
  [Theirs.Workflow.addFinalizer, Effect.addFinalizer],
  [Theirs.DurableClock.sleep, Effect.sleep],
  [Theirs.DurableDeferred.into, Deferred.into],
  [Theirs.DurableQueue.make, Activity.make("Charge", { taskList: "payments" })],
  [Theirs.Workflow.withCompensation, Workflow.withCompensation]
]

export const others = [
  Theirs.Workflow.SuspendOnFailure,
  Theirs.WorkflowProxy.toHttpApiGroup,
  ClusterWorkflowEngine.layer
]
