import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import { toggle } from "./inputs.ts"
import { printResult, UsageError, withEngine, withReader } from "./root.ts"

const serve = Effect.fnUntraced(function* (port: number, actions: boolean) {
  // The server is imported on demand, so that no other command loads it.
  const { serveDashboard } = yield* Effect.promise(() => import("../dashboard/server.ts"))
  const url = yield* Effect.mapError(
    serveDashboard(port, actions),
    ({ cause }) => new UsageError({ message: `Cannot listen on --port ${port}: ${cause}` })
  )
  yield* printResult({ url }, [`The dashboard is at ${url}`])
  return yield* Effect.never
}, Effect.scoped)

/** `pulse dashboard`. */
export const dashboard = Command.make(
  "dashboard",
  {
    port: Flag.Int("port").pipe(
      Flag.withDescription("The port on 127.0.0.1; 0 picks a free one"),
      Flag.filter(
        (port) => port >= 0 && port < 65_536,
        () => "a port from 0 to 65535"
      ),
      Flag.withDefault(4680)
    ),
    actions: toggle("actions", "Offer to repair, signal and end runs, to pause task lists and to steer schedules")
  },
  ({ actions, port }) => (actions ? withEngine : withReader)(serve(port, actions))
).pipe(Command.withDescription("Serve the dashboard on this machine; it is read-only without --actions"))
