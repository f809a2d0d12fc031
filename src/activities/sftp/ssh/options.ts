import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import type { Secret } from "../../secret.ts"
import type { OnTransfer } from "../../transfer/audit.ts"
import type { OnProgress } from "../../transfer/Transfer.ts"

/** How to verify the server. Give several fingerprints or keys to get through a change of key. */
export type HostKey =
  /** As `ssh-keygen -l` prints it: `SHA256:…`. */
  | { readonly fingerprint: string | ReadonlyArray<string> }
  /** A public key, as in a `.pub` file: `ssh-ed25519 AAAA…`, or in the form of RFC 4716. */
  | { readonly key: string | ReadonlyArray<string> }
  /**
   * The path of an OpenSSH `known_hosts` file. It is read for each new connection. As in OpenSSH, a line without a port
   * counts for any port that has no `[host]:port` line. Host certificates (`@cert-authority`) are not supported.
   */
  | { readonly knownHosts: string }
  /** Lets anyone on the network pose as the server, and read your password and your files. */
  | { readonly dangerouslyTrustAnyServer: true }

/** The text of a private key, or the bytes of its file. */
export type PrivateKey = string | Uint8Array | Redacted.Redacted<string | Uint8Array>

/** A question that a server asks during a keyboard-interactive login. */
export interface Prompt {
  readonly text: string
  /** Whether the answer may be shown. */
  readonly echo: boolean
}

/** Algorithms to offer, best first. Each list replaces the default one. */
export interface Algorithms {
  readonly kex?: ReadonlyArray<string> | undefined
  readonly serverHostKey?: ReadonlyArray<string> | undefined
  readonly cipher?: ReadonlyArray<string> | undefined
  readonly hmac?: ReadonlyArray<string> | undefined
}

/**
 * Where a server is, and how to log in. Each credential is tried once. An unknown option or two kinds of `hostKey` fail
 * the Layer with `INVALID_OPTION`.
 */
export interface Options {
  readonly host: string
  /** 22 by default. */
  readonly port?: number | undefined
  readonly username: string
  /**
   * A login that is certain to lack this option does not compile. To learn a server's fingerprint, give `undefined`: no
   * login is tried, and the error shows the fingerprint.
   */
  readonly hostKey?: HostKey | undefined
  /**
   * The text of a key in OpenSSH, PKCS#1 or PKCS#8 form. `\n` may stand for its line breaks. Of PuTTY's keys, only RSA
   * and DSA keys in format 2 are read. Convert any other with `puttygen key.ppk -O private-openssh -o key`.
   */
  readonly privateKey?: PrivateKey | undefined
  readonly passphrase?: Secret | undefined
  /** Also answers a keyboard-interactive login, where a server offers only that. */
  readonly password?: Secret | undefined
  /** Answers a keyboard-interactive login that asks for more than the password, with one answer for each prompt. */
  readonly keyboardInteractive?:
    | ((prompts: ReadonlyArray<Prompt>) => Effect.Effect<ReadonlyArray<Secret>, unknown>)
    | undefined
  /** The path of an SSH agent's socket, as in `SSH_AUTH_SOCK`. */
  readonly agent?: string | undefined
  /** For a server that has only algorithms which are no longer offered by default. */
  readonly algorithms?: Algorithms | undefined
  /** A jump host, with its own login and `hostKey`. It may have a `via` or a `proxy` itself. */
  readonly via?: Options | undefined
  /** A URL such as `socks5://host:1080` or `http://user:password@host:3128`. The proxy resolves the host's name. */
  readonly proxy?: Secret | URL | undefined
  /**
   * The most connections from this worker, 2 by default. A transfer of more than 1 MiB has one to itself. Operations
   * wait when no connection is free, and send heartbeats meanwhile. A stream and the source of a copy never wait,
   * because that could deadlock: they join the least busy connection, even with `shareConnections: false`.
   */
  readonly maxConnections?: number | undefined
  /**
   * By default up to 64 small operations share a connection, and all of them are retried if it is lost or stalls.
   * `false` gives each operation its own, for a server that allows few open files or takes one request at a time.
   */
  readonly shareConnections?: boolean | undefined
  /** Bounds connecting and logging in, 20 seconds by default. */
  readonly connectTimeout?: Duration.Input | undefined
  /** How long an unused connection stays open, 30 seconds by default. */
  readonly idleTimeout?: Duration.Input | undefined
  /** The time between keepalives, 10 seconds by default. After three without an answer, the connection is dropped. */
  readonly keepalive?: Duration.Input | undefined
  /** Called with the progress of each transfer. */
  readonly onProgress?: OnProgress | undefined
  /** Runs at least once for each file that is uploaded, written, renamed or downloaded. */
  readonly onTransfer?: OnTransfer | undefined
}

/** The server as messages name it. */
export const addressOf = ({ host, port = 22 }: Options): string => `${host}:${port}`
