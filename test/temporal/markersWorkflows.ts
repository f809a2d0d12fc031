// The workflows of markers.test.ts.
import { Effect, identity, Schema } from "effect"
import { Activity, Signal, Workflow } from "effect-pulse"

export const Step = Activity.make("Step", { payload: { run: Schema.String, name: Schema.String } })
export const Pay = Workflow.make("Pay")
export const Patched = Workflow.make("Patched", { payload: Schema.String })
const Unpatched = Workflow.make("Unpatched", { payload: Schema.String })
const Note = Signal.make("Note")

const step = (name) => Effect.flatMap(Workflow.runId, (run) => Step.execute({ run, name }))

export const pay = Pay.implement(() =>
  Effect.onInterrupt(Effect.andThen(step("charge"), step("ship")), () => Effect.ignore(step("refund")))
)

const repeat = (times, each) => Effect.forEach([...Array(times).keys()], each, { discard: true })
const signals = (times) =>
  repeat(times, () =>
    Effect.andThen(
      Effect.flatMap(Workflow.runId, (id) => Note.send(id)),
      Note.receive
    )
  )
const patches = (from, times) =>
  repeat(times, (n) => Workflow.patched(`screen order ${from + n} before it is shipped abroad`))
const labels = repeat(31, (n) => Effect.andThen(Workflow.label({ page: `${n}` }), signals(1)))
const patch = Workflow.patched("screen each order before it is shipped abroad")

/** Bodies that record many markers of one kind, given what stands for the patches that a deploy takes out. */
const bodies = {
  signals: (old) => Effect.andThen(old(patch), signals(80)),
  labels: (old) => Effect.all([old(patches(0, 3)), patches(3, 17), labels], { discard: true }),
  patches: (old) => Effect.all([old(patches(0, 30)), patches(30, 30), signals(2)], { discard: true })
}
export const patched = Patched.implement((kind) => Effect.andThen(bodies[kind](identity), step("end")))
export const unpatched = Unpatched.implement((kind) =>
  Effect.andThen(
    bodies[kind](() => Effect.void),
    step("end")
  )
)
