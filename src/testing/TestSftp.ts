/** Stands in for an SFTP server, with its files in memory. Temporary names, `overwrite` and retries work as for real. */
import { bytesOf, toContent } from "../activities/content.ts"
import type { Sftp } from "../activities/sftp/Sftp.ts"
import type { OnTransfer } from "../activities/transfer/audit.ts"
import type { Category } from "../policy/category.ts"
import type { Handler } from "../runtime/model/handler.ts"
import { type FakeServer, fakeServer, tenantsHandler } from "./fakeServer.ts"
import { MemoryRemote } from "./MemoryRemote.ts"

/**
 * What a call does on the server. `exists` is `stat`, and so is `waitFor`, or `list` with a pattern. An `upload` from another
 * client's `file` is `copy` here and `read` there. A watch does `scan`, and then `putAway` for each file.
 */
export type Operation =
  | "read"
  | "write"
  | "upload"
  | "download"
  | "list"
  | "stat"
  | "remove"
  | "rename"
  | "makeDirectory"
  | "stream"
  | "writeStream"
  | "uploadFolder"
  | "downloadFolder"
  | "scan"
  | "putAway"

/** How attempts are to fail. By default, the next one loses its connection. */
export interface Failure {
  /** Only attempts of this operation. A watch looks with `scan`, and moves or removes a file with `putAway`. */
  readonly operation?: Operation | undefined
  /** How many attempts, 1 by default. */
  readonly times?: number | undefined
  readonly category?: Category | undefined
  readonly code?: string | undefined
  /** Never answers, so that a timeout has to end the attempt. */
  readonly hang?: boolean | undefined
}

/** The options of a real handler that a fake handler takes too. */
export interface Options {
  readonly onTransfer?: OnTransfer | undefined
}

/** One fake server. */
export interface TestSftp {
  /** The handler for a client. It serves every tenant alike. */
  readonly implement: (client: Sftp, options?: Options) => Handler
  /** Puts a file on the server, with its folders. A path that ends in a slash makes a folder. */
  readonly put: (path: string, content: string | Uint8Array) => void
  /** A file's content as UTF-8 text, if it is there. */
  readonly text: (path: string) => string | undefined
  readonly bytes: (path: string) => Uint8Array | undefined
  /** The paths of all files, sorted. */
  readonly paths: () => ReadonlyArray<string>
  /** Makes the next attempts fail. Several calls queue up. */
  readonly failNext: (failure?: Failure) => void
}

const fakes = new WeakMap<TestSftp, FakeServer>()

/**
 * Makes a server with these files. As on a real server, a folder must exist before a file can go in: give `"/in/": ""`.
 * Watches, streams and copies between fakes work too. `upload`, `download` and their folder forms use the real disk.
 *
 * @example
 * ```ts
 * import { Effect } from "effect"
 * import { Sftp } from "effect-pulse"
 * import { TestEngine, TestSftp } from "effect-pulse/testing"
 *
 * const Bank = Sftp.make("bank")
 * const server = TestSftp.make({ "/out/a.csv": "id,amount" })
 * server.failNext({ operation: "read" })
 *
 * const read = TestEngine.run(Bank.read({ path: "/out/a.csv" }))
 * await Effect.runPromise(Effect.provide(read, TestEngine.layer([server.implement(Bank)]))) // "id,amount"
 * ```
 */
export const make = (files: Readonly<Record<string, string | Uint8Array>> = {}): TestSftp => {
  const remote = new MemoryRemote()
  const fake = fakeServer(remote)
  const put: TestSftp["put"] = (path, content) =>
    remote.put(path, path.endsWith("/") ? undefined : bytesOf(toContent(content)), fake.now())
  for (const [path, content] of Object.entries(files)) put(path, content)

  const server: TestSftp = {
    implement: (client, options) => fake.handlerFor(client.name, options),
    put,
    text: (path) => remote.get(path) && new TextDecoder().decode(remote.get(path)),
    bytes: (path) => remote.get(path),
    paths: () => remote.files.map(([path]) => path).sort(),
    failNext: fake.failNext
  }
  fakes.set(server, fake)
  return server
}

/** The handler for a client whose tenants have servers of their own. As for real, each call must name its tenant. */
export const implement = (client: Sftp, serverOf: (tenant: string) => TestSftp, options?: Options): Handler =>
  tenantsHandler(client.name, (tenant) => fakes.get(serverOf(tenant))!, options)
