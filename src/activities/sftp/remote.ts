import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import { SftpError } from "../../runtime/model/ServiceErrors.ts"
import { defined } from "../transfer/calls.ts"
import type { FileError, FileInfo, Volume } from "../transfer/Volume.ts"

/** An SFTP server, over one connection. */
export interface Remote extends Volume {
  /** What is in a folder. Links are not followed. */
  readonly entries: (path: string) => Stream.Stream<FileInfo & { readonly name: string }, FileError>
  readonly removeDirectory: (path: string) => Effect.Effect<void, FileError>
}

/** Lends a connection for the Scope. `beat` keeps the attempt alive while it waits for its turn. */
export type Connect = (beat: Effect.Effect<void>, operation: string) => Effect.Effect<Remote, FileError, Scope.Scope>

/** A failure as SFTP's callers see it. */
export const toSftpError = ({ category, code, message, noEffect, path }: FileError): SftpError =>
  new SftpError(defined({ category, code, message, noEffect, path }))
