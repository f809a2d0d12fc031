// Writes for the tests that call a store directly.
export const [a, b] = [
  { worker: "a", token: "a1" },
  { worker: "b", token: "b1" }
]
export const row = (key, fields) => ({
  key,
  id: key,
  workflow: "Flow",
  taskList: "list",
  status: "running",
  startedAt: 0,
  deadline: null,
  endedAt: null,
  detail: null,
  takeovers: 0,
  parent: null,
  job: false,
  isOrphaned: false,
  priority: 3,
  fairness: 0,
  failure: null,
  ...fields
})
export const create = (
  key,
  { claim = null, message = null, needsSlot = false, parentToken = null, replaces = null, wakeAt = 0, ...fields } = {}
) => ({
  _tag: "CreateRun",
  run: row(key, fields),
  event: "start",
  claim,
  wakeAt,
  needsSlot,
  replaces,
  parentToken,
  message
})
export const advance = (key, fields) => ({
  ...{
    _tag: "AdvanceRun",
    key,
    taskList: "list",
    worker: "a",
    token: a.token,
    readBefore: 0,
    at: 0,
    position: 1,
    events: [],
    read: [],
    seen: fields?.parked ? null : (fields?.read?.at(-1) ?? 0),
    closeInbox: false,
    takeovers: 0,
    wakeAt: null
  },
  ...{
    addTasks: [],
    removeTasks: [],
    cancelTasks: [],
    hastenTasks: [],
    outbox: [],
    forget: false,
    release: false,
    parked: null,
    ending: null,
    ...fields
  }
})
