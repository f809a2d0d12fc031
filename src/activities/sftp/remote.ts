import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { defined } from "../../internal/options.ts"
import { SftpError } from "../../runtime/model/ServiceErrors.ts"
import type { Problem, WithEndpoint } from "../endpoints.ts"
import type { Audit, OnTransfer } from "../transfer/audit.ts"
import type { OnProgress } from "../transfer/Transfer.ts"
import type { FileError, Volume } from "../transfer/Volume.ts"
import type { WatchedFile } from "../watch/watchedFile.ts"

/** An SFTP server over one connection, or a bucket. */
export interface Remote extends Volume {
  readonly removeDirectory: (path: string) => Effect.Effect<void, FileError>
  /** The `onProgress` from the options of this connection. */
  readonly onProgress?: OnProgress | undefined
}

/**
 * What a connection is wanted for. Small operations share a connection, and a large operation has its own. A stream
 * moves at the pace of the caller's code, which may itself need a connection.
 */
export type Use = "small" | "large" | "stream"

/**
 * Chooses a transfer's use. A call that sets `window` never shares, because its server cannot take many requests at
 * once.
 */
export const useFor = (size: number | undefined, window: number | undefined): Use =>
  size !== undefined && size <= 1024 * 1024 && window === undefined ? "small" : "large"

/** A request for a connection. `beat` keeps the attempt alive while it waits in the queue. */
export interface Loan {
  readonly use: Use
  readonly beat: Effect.Effect<void>
  readonly operation: string
  readonly tenant: string | undefined
}

/** Lends a connection for the Scope. */
export interface Connect {
  (loan: Loan): Effect.Effect<Remote, FileError, Scope.Scope>
  /** Finds a tenant's `onTransfer` without a connection, which a delivered file no longer needs. */
  readonly onTransferOf?: (tenant: string | undefined) => Effect.Effect<OnTransfer | undefined, FileError, Scope.Scope>
}

/** A `Connect` for the endpoint of each call's tenant. */
export const byTenant = (withEndpoint: WithEndpoint<Connect, FileError>): Connect =>
  Object.assign((loan: Loan) => withEndpoint(loan.tenant, (connect) => connect(loan)), {
    onTransferOf: (tenant: string | undefined) =>
      withEndpoint(tenant, (connect) => connect.onTransferOf?.(tenant) ?? Effect.undefined)
  })

/** Gives a `Connect` the `onTransfer` of its options. */
export const withOnTransfer = (connect: Connect, onTransfer: OnTransfer | undefined): Connect =>
  Object.assign((loan: Loan) => connect(loan), { onTransferOf: () => Effect.succeed(onTransfer) })

/** `Connect` for one attempt. It waits with that attempt's heartbeat, unless it is given another. */
export type Borrow = (use: Use, beat?: Effect.Effect<void>) => Effect.Effect<Remote, FileError, Scope.Scope>

/** What the code of an operation gets beside its payload and its attempt. */
export interface Access {
  readonly borrow: Borrow
  readonly onProgress: OnProgress
  /** Gives `undefined` unless the handler has an `onTransfer`. */
  readonly audit: Effect.Effect<Audit | undefined, FileError, Scope.Scope>
  /** The watched file at this path, if a watch started the attempt's run for it. */
  readonly watchedAt: (path: string) => WatchedFile | undefined
}

/** A failure as the callers of SFTP and S3 see it. */
export const toSftpError = ({
  category,
  code,
  message,
  noEffect,
  path
}: Problem & { readonly path?: string }): SftpError =>
  new SftpError(defined({ category, code, message, noEffect, path }))
