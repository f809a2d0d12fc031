// To add a case to the interoperability suite, call `onEveryServer` from a test file in this folder.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs"
import { join } from "node:path"
import { Effect, Record } from "effect"
import { afterAll, beforeAll, describe, expect, vi } from "vitest"
import { Bank, withBank } from "../support/clients.ts"
import { hash } from "../support/files.ts"
import { servers, startServer } from "./servers.ts"

/** The hash of each file below a folder, hidden ones too. */
export const hashesIn = (folder) =>
  Object.fromEntries(
    (existsSync(folder) ? readdirSync(folder, { recursive: true }) : [])
      .filter((name) => statSync(join(folder, name)).isFile())
      .map((name) => [name, hash(readFileSync(join(folder, name)))])
  )

/**
 * Defines tests once for each server. `define` gets what the server can do, and `newFolder`, which gives a test an
 * empty folder on it. Servers cache what they have seen, so put files there through SFTP and not on the disk.
 */
export const onEveryServer = (define) =>
  describe.each(servers.map((kind) => [kind.name, kind]))("%s", (_, kind) => {
    let server
    let folders = 0
    beforeAll(async () => void (server = await startServer(kind)))
    afterAll(() => server?.stop())

    const newFolder = async () => {
      const path = `case-${++folders}`
      const run = (effect, options) => withBank({ ...server.options, ...options }, effect)
      await run(Bank.makeDirectory({ path }))
      const onDisk = join(server.root, path)
      /** Waits until exactly these files are on the server's disk. Some servers write them after their reply. */
      const expectFiles = (files, note, isIgnored = () => false) => {
        const hashes = Object.fromEntries(Object.entries(files).map(([name, content]) => [name, hash(content)]))
        return vi.waitFor(
          () =>
            expect(
              Record.filter(hashesIn(onDisk), (_, name) => !isIgnored(name)),
              note
            ).toEqual(hashes),
          10_000
        )
      }
      /**
       * If a resume renames a partial file that the lost connection still has open, a server that `delaysRenames` loses track of
       * that file. It stays on the disk, but the server denies that it exists, so no client can remove it. This gives such files.
       */
      const orphans = async () => {
        const names = kind.delaysRenames ? readdirSync(onDisk, { recursive: true }) : []
        const partials = names.filter((name) => name.endsWith(".part"))
        const found = await run(Effect.forEach(partials, (name) => Bank.exists({ path: `${path}/${name}` })))
        return partials.filter((_, index) => !found[index])
      }
      return { path, onDisk, port: server.options.port, run, expectFiles, orphans }
    }
    define({ ...kind, newFolder })
  })
