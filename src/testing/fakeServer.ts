// What the fakes of SFTP and S3 have in common: their failures, their clock and their tenants.
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { makeEndpoints } from "../activities/endpoints.ts"
import { handlersOf } from "../activities/sftp/handlers.ts"
import { byTenant, type Connect, type Remote, withOnTransfer } from "../activities/sftp/remote.ts"
import { FileError } from "../activities/transfer/Volume.ts"
import { combine, type Handler } from "../runtime/model/handler.ts"
import type { Failure, Operation, Options } from "./TestSftp.ts"

/** The activities that a test knows by the name of another operation. */
const aliases: Readonly<Record<string, Operation>> = { copy: "upload", sendByRename: "rename" }

/** The connections of one fake. */
export interface FakeServer {
  readonly handlerFor: (client: string, options?: Options) => Handler
  /** The time by the clock of the fake's handler, or of its last call. */
  readonly now: () => number
  readonly connect: Connect
  readonly failNext: (failure?: Failure) => void
}

/** Lends one `Remote` to every call, unless a test has asked for a failure. */
export const fakeServer = (remote: Remote): FakeServer => {
  const failures: Array<Failure & { left: number }> = []
  let clock: Clock.Clock | undefined
  const takeClock = Clock.clockWith((current) => Effect.succeed((clock = current)))
  const connect: Connect = (request) =>
    Effect.suspend(() => {
      const operation = aliases[request.operation] ?? request.operation
      const failure = failures.find((each) => each.left > 0 && (each.operation ?? operation) === operation)
      if (failure === undefined) return Effect.succeed(remote)
      failure.left--
      const { category = "NETWORK", code = category === "NETWORK" ? "CONNECTION_LOST" : category, hang } = failure
      return hang ? Effect.never : new FileError({ category, code, message: `The test made this ${operation} fail.` })
    })
  return {
    handlerFor: (client, { onTransfer } = {}) =>
      combine(Effect.as(takeClock, handlersOf(client, withOnTransfer(connect, onTransfer)))),
    now: () => clock?.currentTimeMillisUnsafe() ?? 0,
    connect: (loan) => Effect.andThen(takeClock, connect(loan)),
    failNext: (failure = {}) => void failures.push({ ...failure, left: failure.times ?? 1 })
  }
}

/** The handler that takes each call to its tenant's fake. */
export const tenantsHandler = (
  client: string,
  serverOf: (tenant: string) => FakeServer,
  { onTransfer }: Options = {}
): Handler => {
  const endpoints = makeEndpoints<{ server: FakeServer }, Connect, FileError, never, never, never>(
    (tenant) => ({ server: serverOf(tenant) }),
    {
      client,
      open: ({ server }) => Effect.succeed(withOnTransfer(server.connect, onTransfer)),
      toError: (problem) => new FileError(problem)
    }
  )
  return combine<never, never, never>(
    Effect.map(Effect.orDie(endpoints), (withServer) => handlersOf(client, byTenant(withServer)))
  )
}
