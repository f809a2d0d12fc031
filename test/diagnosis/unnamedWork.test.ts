import { expect, it } from "vitest"
import { explainTaskList } from "../../src/diagnosis/taskList.ts"
import { anyHandler } from "../../src/runtime/contract/views.ts"

it("gives no name to waiting work whose name the engine does not know", () => {
  const waiting = [{ kind: "workflow", name: anyHandler, size: 1, oldestAge: 9000, limited: false }]
  const list = { name: "orders", workers: [], pauses: [], waiting, backlog: 1 }
  expect(explainTaskList(list, { names: [], parked: [], tallies: [] }, 0).map(({ evidence }) => evidence)).toEqual([
    'The oldest workflow task waited 9s on task list "orders", which no worker served.'
  ])
})
