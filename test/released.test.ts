// All that commit 4a06d2e offered must stay. released.json lists it, as read from a build of that commit.
import { expect, it } from "vitest"
import released from "./released.json" with { type: "json" }
import { exportedTypes } from "./support/declarations.ts"
import { folderWith } from "./support/files.ts"
import { root } from "./support/processes.ts"
import { commands, exportedValues, routes } from "./support/surface.ts"

/** What was released and is not offered now. Additions are fine. */
const removed = (before, now) =>
  Object.entries(before).flatMap(([owner, names]) =>
    owner in now
      ? (names.match(/\S+/g) ?? []).filter((name) => !now[owner].includes(name)).map((name) => `${owner}: ${name}`)
      : [owner]
  )

it("keeps every entry point with its values, and every member of a definition or a client", async () => {
  expect(removed(released.values, await exportedValues(root))).toEqual([])
})

it("keeps every exported type with its members", () => {
  expect(removed(released.types, exportedTypes(root))).toEqual([])
})

it("keeps every command with its flags", async () => {
  expect(removed(released.commands, await commands(root))).toEqual([])
})

it("keeps every route of the dashboard", async () => {
  expect(await routes(root, `${folderWith()}/runs.db`, Object.keys(released.routes))).toEqual(released.routes)
})
