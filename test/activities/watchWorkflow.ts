// A watch and a copy between servers, in a module that Temporal can bundle.
import { Effect, Schema } from "effect"
import { Activity, Sftp, Watches, Workflow } from "effect-pulse"

export const [Partner, Bank] = [Sftp.make("partner"), Sftp.make("bank")]
const Forward = Workflow.make("Forward", { payload: Sftp.Entry })

export const Ordered = Workflow.make("Ordered", {
  payload: { tenant: Schema.String, path: Schema.String },
  error: Schema.String
})
export const Late = Activity.make("Late", { payload: Watches.Missed })

export const handlers = [
  Ordered.implement(
    Effect.fnUntraced(function* ({ path, tenant }) {
      const [text, seen] = [yield* Partner.for(tenant).read({ path }), yield* Partner.read({ path: "/seen" })]
      if (text === "bad") return yield* Effect.fail(text)
      yield* Partner.write({ path: "/seen", content: `${seen}${tenant}:${text} `, overwrite: true })
    })
  ),
  Forward.implement(
    Effect.fnUntraced(function* ({ name, path, size }) {
      // As if the sender had replaced the file before its run could read it.
      if (name === "replaced" && size === 1) yield* Partner.write({ path, content: "newer", overwrite: true })
      yield* Bank.for("acme").upload({ from: Partner.file(path), to: name })
    })
  ),
  Partner.watch("blind", { path: "/missing", ready: { stableFor: 0 }, workflow: Forward, payload: (file) => file }),
  Partner.watch("forward", {
    path: "/out",
    every: 200,
    ready: { stableFor: 200 },
    workflow: Forward,
    payload: (file) => file,
    onSuccess: { moveTo: "/archive" },
    onFailure: { moveTo: "/error" }
  })
]
