// A watch and a copy between servers, in a module that Temporal can bundle.
import { Effect, Schema } from "effect"
import { Sftp, Workflow } from "effect-pulse"

export const [Partner, Bank] = [Sftp.make("partner"), Sftp.make("bank")]
const Forward = Workflow.make("Forward", { payload: { name: Schema.String, path: Schema.String } })

export const handlers = [
  Forward.implement(({ name, path }) => Effect.asVoid(Bank.for("acme").upload({ from: Partner.file(path), to: name }))),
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
