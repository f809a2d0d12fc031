// A watch against senders and servers that get in its way, and an operator's repairs.
import { Effect, Schema, Stream } from "effect"
import { Activity, Diagnosis, RetryPolicy, Runs, Sftp, Workflow } from "effect-pulse"
import { TestEngine, TestSftp } from "effect-pulse/testing"
import { expect, it } from "vitest"
import { handlersOf } from "../../src/activities/sftp/handlers.ts"
import { FileError } from "../../src/activities/transfer/Volume.ts"
import { attention } from "../../src/dashboard/attention.ts"
import { markup } from "../../src/dashboard/html.ts"
import { seededRandom } from "../../src/internal/random.ts"
import { MemoryRemote } from "../../src/testing/MemoryRemote.ts"
import { onEveryStore } from "../support/stores.ts"
import { exactly, now, startWorker } from "../support/world.ts"

const Partner = Sftp.make("partner", { retry: exactly(100, 5) })
const Import = Workflow.make("Import", { payload: Sftp.Entry })
const Load = Activity.make("Load", { payload: Schema.String, retry: RetryPolicy.none })
const moving = { onSuccess: { moveTo: "/archive" }, onFailure: { moveTo: "/error" } }
const watchWith = (options, client = Partner) =>
  client.watch("orders", {
    path: "/out",
    every: 10_000,
    ready: { stableFor: 5000 },
    workflow: Import,
    payload: (file) => file,
    ...options
  })
const readAndLoad = ({ path }) => Effect.flatMap(Partner.read({ path }), (text) => Load.execute(text))
const onFakes = (handlers, program) =>
  Effect.runPromise(Effect.provide(TestEngine.run(Effect.gen(program)), TestEngine.layer(handlers)))

/** A server in memory. `around` gets each request with its name and arguments, and may do anything in its place. */
const setUp = (around = (request) => request, body = readAndLoad) => {
  const [files, imported] = [new MemoryRemote(), []]
  files.put("/out", undefined, 0)
  const remote = { ...files }
  for (const name of ["stat", "open", "rename", "replace", "remove", "makeDirectory"])
    remote[name] = (...args) => Effect.suspend(() => around(files[name](...args), name, args))
  remote.entries = (path) =>
    Stream.fromArrayEffect(Effect.suspend(() => around(Stream.runCollect(files.entries(path)), "list", [path])))
  const text = (bytes) => Buffer.from(bytes).toString()
  return {
    files,
    imported,
    put: (path, content, time) => files.put(path, Buffer.from(content), time),
    contents: () => Object.fromEntries(files.files.map(([path, bytes]) => [path, text(bytes)])),
    handlers: [
      ...handlersOf("partner", () => Effect.succeed(remote)),
      Import.implement(body),
      Load.implement((content) => Effect.sync(() => void imported.push(content)))
    ]
  }
}

const aMinute = function* () {
  yield* Effect.sleep("1 minute")
}
const lost = () => new FileError({ category: "NETWORK", code: "CONNECTION_LOST", message: "It was cut." })

it.each(
  [1, 2, 3, 4, 5, 6].flatMap((seed) => [
    [seed, { stableFor: 5000 }],
    [seed, { marker: "{name}.done" }]
  ])
)("imports each ready version once and archives nothing unread, with seed %i and %j", async (seed, ready) => {
  const random = seededRandom(`${process.env.SEED ?? ""} watch ${seed}`)
  const chance = (share) => random.nextDoubleUnsafe() < share
  const [sent, replaced] = [[], new Set()]
  let isRough = true
  // Each version has the same size, and the sender's clock is an hour ahead of the server's.
  const send = (name, time) => {
    const [path, version] = [`/out/${name}`, `${name}-${1000 + sent.length}`]
    replaced.add(server.contents()[path])
    server.put(path, version, time + 3_600_000)
    if (ready.marker) server.put(`${path}.done`, "", time)
    sent.push(version)
  }
  const meddle = Effect.map(
    Effect.delay(now, 1),
    (time) => isRough && chance(0.02) && send(chance(0.5) ? "a" : "b", time)
  )
  const server = setUp((request, name) => {
    const fault =
      isRough && chance(0.08)
        ? chance(0.5)
          ? Effect.fail(lost())
          : Effect.andThen(Effect.ignore(request), lost())
        : undefined
    const blank = isRough && name === "list" && chance(0.2) ? Effect.succeed([]) : undefined
    return Effect.andThen(meddle, fault ?? blank ?? request)
  })
  await onFakes([watchWith({ ready, onSuccess: { moveTo: "/archive" } }), ...server.handlers], function* () {
    for (let round = 0; round < 40; round++) send("abc"[round % 3], yield* Effect.delay(now, 20_000))
    isRough = false
    yield* Effect.sleep("2 minutes")
    yield* Runs.resumeAll({ workflow: "Import" })
    yield* Effect.sleep("2 minutes")
  })
  const { imported } = server
  const left = Object.entries(server.contents())
  const archived = left.flatMap(([path, version]) => (path.startsWith("/archive/") ? version : []))
  // A version that has been replaced twice while it was hidden comes back under a name that has no marker.
  const unmarked = ready.marker ? left.flatMap(([path, version]) => (/^\/out\/\w\.\d+T/.test(path) ? version : [])) : []
  expect({
    twice: imported.filter((version, index) => imported.indexOf(version) !== index),
    missed: sent.filter(
      (version) => !imported.includes(version) && !replaced.has(version) && !unmarked.includes(version)
    ),
    archivedUnread: archived.filter((version) => !imported.includes(version)),
    notArchived: imported.filter((version) => !archived.includes(version) && !replaced.has(version)),
    hidden: left.filter(([path]) => path.includes(".pulse-")),
    hasWorked: imported.length > 20
  }).toEqual({ twice: [], missed: [], archivedUnread: [], notArchived: [], hidden: [], hasWorked: true })
})

it.each([{ moveTo: "/archive" }, "remove"])(
  "gives its own run to a version that comes just before %j",
  async (onSuccess) => {
    const server = setUp((request, name, [from]) => {
      if (name === "rename" && from === "/out/a" && server.imported.length === 1) server.put("/out/a", "two", 2000)
      return request
    })
    server.put("/out/a", "one", 1000)
    await onFakes([watchWith({ onSuccess }), ...server.handlers], aMinute)
    expect({ imported: server.imported, files: server.contents() }).toEqual({
      imported: ["one", "two"],
      files: onSuccess === "remove" ? {} : { "/archive/a": "two" }
    })
  }
)

const crossesFolders = (name, [from, to]) => name === "rename" && from.startsWith("/out/") && to.startsWith("/archive/")
const refusal = (category, code) => Effect.fail(new FileError({ category, code, message: "No." }))

it.each([
  [
    "its archive is on another file system",
    (request, name, args) => (crossesFolders(name, args) ? refusal("SERVER_ERROR", "FAILURE") : request)
  ],
  [
    "a rename gives a file a new time",
    (request, name, [, to], files) =>
      name === "rename"
        ? Effect.andThen(
            request,
            Effect.flatMap(now, (time) => files.setModifiedAt(to, time))
          )
        : request
  ],
  [
    "no file may have a hidden name",
    (request, name, [, to]) =>
      name === "rename" && to.includes(".pulse-") ? refusal("AUTHENTICATION", "PERMISSION_DENIED") : request
  ],
  ["stat is denied", (request, name) => (name === "stat" ? refusal("AUTHENTICATION", "PERMISSION_DENIED") : request)],
  [
    "a listing has other times than stat",
    (request, name) =>
      name === "list" ? Effect.map(request, (all) => all.map((each) => ({ ...each, modifiedAt: 7 }))) : request
  ]
])("imports and archives a file once where %s", async (_, around) => {
  const server = setUp((...request) => around(...request, server.files))
  server.put("/out/a", "one", 1000)
  await onFakes([watchWith(moving), ...server.handlers], aMinute)
  const files = Object.entries(server.contents()).map(([path, text]) => ({ prefix: path.slice(0, 10), text }))
  expect({ imported: server.imported, files }).toEqual({
    imported: ["one"],
    files: [{ prefix: "/archive/a", text: "one" }]
  })
})

it("shows a file that cannot be archived because its folder has been closed, and archives it on a resume", async () => {
  let isOpen = false
  const server = setUp((request, name, [path]) => {
    if (isOpen || server.imported.length === 0 || !path.startsWith("/out")) return request
    return name === "list" ? Effect.succeed([]) : refusal("AUTHENTICATION", "PERMISSION_DENIED")
  })
  server.put("/out/a", "one", 1000)
  const failed = await onFakes([watchWith(moving), ...server.handlers], function* () {
    const runs = yield* Effect.delay(Runs.list({ status: "failed" }), "5 minutes")
    isOpen = true
    yield* Effect.andThen(Runs.resumeAll({}), Effect.sleep("1 minute"))
    return runs.map(({ workflow }) => workflow)
  })
  expect({ failed, imported: server.imported, files: server.contents() }).toEqual({
    failed: ["watch:orders.file"],
    imported: ["one"],
    files: { "/archive/a": "one" }
  })
})

it("takes each file whose sender uploads the same old marker, time and all", async () => {
  const server = setUp()
  await onFakes([watchWith({ ...moving, ready: { marker: "{name}.done" } }), ...server.handlers], function* () {
    for (const [index, text] of ["one", "two", "six"].entries()) {
      server.put("/out/a", text, 1e9 + index * 3_600_000)
      server.put("/out/a.done", "", 1000)
      yield* Effect.sleep("2 minutes")
    }
  })
  expect(server.imported).toEqual(["one", "two", "six"])
})

it("leaves nothing in the error folder when a resumed file's copy to another file system is cut", async () => {
  let [isDown, isCut] = [true, false]
  const Post = Activity.make("Post", { retry: RetryPolicy.none })
  const server = setUp(
    (request, name, [from, to]) => {
      if (name === "remove" && from === "/error/a" && !isCut) return ((isCut = true), Effect.fail(lost()))
      const crosses = name === "rename" && from === "/error/a" && to.startsWith("/archive/")
      return crosses ? refusal("SERVER_ERROR", "FAILURE") : request
    },
    (file) => Effect.andThen(Post.execute(), readAndLoad(file))
  )
  server.put("/out/a", "one", 1000)
  server.handlers.push(Post.implement(() => (isDown ? Effect.fail({ status: 503 }) : Effect.void)))
  await onFakes([watchWith(moving), ...server.handlers], function* () {
    yield* Effect.sleep("1 minute")
    isDown = false
    yield* Effect.andThen(Runs.resumeAll({}), Effect.sleep("1 minute"))
  })
  expect({ isCut, files: server.contents() }).toEqual({ isCut: true, files: { "/archive/a": "one" } })
})

it("gives a file that stays no second run after hours of blank listings, and forgets one that is gone for a day", async () => {
  let isBlank = false
  const server = setUp((request, name) => (name === "list" && isBlank ? Effect.succeed([]) : request))
  server.put("/out/a", "one", 1000)
  const counts = await onFakes([watchWith({ every: "30 minutes" }), ...server.handlers], function* () {
    const runsAfter = Effect.fnUntraced(function* (blankFor) {
      yield* Effect.sleep("1 hour")
      isBlank = true
      yield* Effect.sleep(blankFor)
      isBlank = false
      return yield* Effect.delay(
        Effect.sync(() => server.imported.length),
        "1 hour"
      )
    })
    return { afterHours: yield* runsAfter("10 hours"), afterADay: yield* runsAfter("27 hours") }
  })
  expect(counts).toEqual({ afterHours: 1, afterADay: 2 })
})

it.each([
  ["ahead of", 3_600_000],
  ["behind", -3_600_000]
])("takes a file only with its own marker where the sender's clock is %s the server's", async (_, skew) => {
  const server = setUp()
  const imports = await onFakes([watchWith({ ready: { marker: "{name}.done" } }), ...server.handlers], function* () {
    const after = (path, text, time) => (
      server.put(path, text, 1e9 + time),
      Effect.delay(
        Effect.sync(() => server.imported.join()),
        "1 minute"
      )
    )
    return [
      yield* after("/out/a", "one", skew),
      yield* after("/out/a.done", "", 1000),
      yield* after("/out/a", "half", skew + 60_000),
      yield* after("/out/a", "two", skew + 120_000),
      yield* after("/out/a.done", "", 121_000)
    ]
  })
  expect(imports).toEqual(["", "one", "one", "one", "one,two"])
})

const tidying = {
  remove: (path) => Partner.remove({ path }),
  rename: (path) => Partner.rename({ from: path, to: "/done", overwrite: true })
}

it.each(
  Object.keys(tidying).flatMap((how) => ["before it", "during it", "after its lost reply"].map((when) => [how, when]))
)("lets a run's own %s leave a version that comes %s", async (how, when) => {
  let isSent = false
  const send = Effect.sync(() => ((isSent = true), server.put("/out/a", "two", 2000)))
  const server = setUp(
    (request, name, [from, to]) => {
      if (isSent || server.imported.length === 0) return request
      if (when === "before it") return Effect.andThen(send, request)
      if (when === "during it") return name !== "stat" && from === "/out/a" ? Effect.andThen(send, request) : request
      return name === "remove" || to === "/done" ? Effect.all([request, send, lost()]) : request
    },
    (file) => Effect.andThen(readAndLoad(file), tidying[how](file.path))
  )
  server.put("/out/a", "one", 1000)
  await onFakes([watchWith(), ...server.handlers], aMinute)
  expect({ imported: server.imported, files: server.contents() }).toEqual({
    imported: ["one", "two"],
    files: how === "remove" ? {} : { "/done": "two" }
  })
})

it("resumes each failed run with its own file where the server states no times and the sizes are the same", async () => {
  let isDown = true
  const Post = Activity.make("Post", { retry: RetryPolicy.none })
  const server = setUp(undefined, (file) => Effect.andThen(Post.execute(), readAndLoad(file)))
  server.handlers.push(Post.implement(() => (isDown ? Effect.fail({ status: 503 }) : Effect.void)))
  await onFakes([watchWith(moving), ...server.handlers], function* () {
    for (const text of ["one", "two"])
      yield* Effect.andThen(
        Effect.sync(() => server.put("/out/a", text, 0)),
        Effect.sleep("1 minute")
      )
    isDown = false
    const [first, second] = (yield* Runs.list({ workflow: "Import" })).map(({ id }) => id).toSorted()
    server.put("/out/a", "six", 0)
    yield* Effect.andThen(Runs.resume(second), Effect.sleep("1 minute"))
    yield* Effect.andThen(Runs.resume(first), Effect.sleep("1 minute"))
  })
  const archived = Object.entries(server.contents()).map(([path, text]) => `${path.slice(0, 8)} ${text}`)
  expect({ imported: server.imported.toSorted(), archived: archived.toSorted() }).toEqual({
    imported: ["one", "six", "two"],
    archived: ["/archive one", "/archive six", "/archive two"]
  })
})

const Child = Workflow.make("Child", { payload: Schema.String })
const Inner = Activity.make("Inner", { payload: Schema.String, success: Schema.String })

it.each([
  ["its body", (path) => readAndLoad({ path })],
  ["a child", (path) => Child.execute(path)],
  ["a handler's stream", (path) => Effect.flatMap(Inner.execute(path), (text) => Load.execute(text))],
  [
    "a copy",
    (path) => Effect.andThen(Partner.upload({ from: Partner.file(path), to: "/copy" }), readAndLoad({ path: "/copy" }))
  ]
])("lets no run read a newer version in %s", async (_, read) => {
  const server = setUp(undefined, ({ path }) => Effect.delay(read(path), "1 minute"))
  const more = [
    Child.implement((path) => readAndLoad({ path })),
    Inner.implement((path) => Stream.mkString(Stream.decodeText(Partner.stream({ path }))))
  ]
  server.put("/out/a", "one", 1000)
  await onFakes([watchWith(), ...more, ...server.handlers], function* () {
    yield* Effect.sleep("30 seconds")
    server.put("/out/a", "two", 2000)
    yield* Effect.sleep("5 minutes")
  })
  expect(server.imported).toEqual(["two"])
})

onEveryStore((test) => {
  const repairs = {
    "its own id": (id) => Runs.resume(id),
    "its parent's id": (id) => Runs.resume(`watch:${id}`),
    resumeAll: () => Runs.resumeAll({})
  }
  for (const [how, repair] of Object.entries(repairs)) {
    test(`archives a file that had gone to the error folder once its run is resumed by ${how}`, function* () {
      const Post = Activity.make("Post", { retry: RetryPolicy.none })
      let isDown = true
      const server = setUp(undefined, (file) => Effect.andThen(Post.execute(), readAndLoad(file)))
      server.put("/out/a", "one", 1000)
      server.put("/error/a", "older", 1)
      yield* startWorker([
        watchWith(moving),
        Post.implement(() => (isDown ? Effect.fail({ status: 503 }) : Effect.void)),
        ...server.handlers
      ])
      yield* Effect.sleep(20_000)
      expect(Object.keys(server.contents())).toEqual(["/error/a", "/error/a.19700101T000005Z"])
      isDown = false
      yield* repair((yield* Runs.list({ workflow: "Import" }))[0].id)
      yield* Effect.sleep(20_000)
      expect({
        imported: server.imported,
        files: server.contents(),
        failed: yield* Runs.list({ status: "failed" })
      }).toEqual({
        imported: ["one"],
        files: { "/error/a": "older", "/archive/a": "one" },
        failed: []
      })
    })
  }

  test("starts no purged run again when the watch moves to another task list right after a look", function* () {
    const server = setUp()
    server.put("/out/a", "one", 1000)
    const handlers = [watchWith({ every: "1 hour", ready: { stableFor: 0 } }), ...server.handlers]
    const first = yield* startWorker(handlers)
    yield* Effect.all([Effect.sleep(5000), Runs.purge({ olderThan: 0 }), first.stop])
    yield* Effect.andThen(startWorker(handlers, { taskList: "other" }), Effect.sleep(5000))
    expect(server.imported).toEqual(["one"])
  })
})

it("shows the one watch among 50 that cannot look, by its name and folder, until it can", async () => {
  const tenants = Array.from({ length: 50 }, (_, n) => `t${n}`)
  const servers = Object.fromEntries(
    tenants.map((tenant) => [tenant, TestSftp.make(tenant === "t7" ? {} : { "/out/": "" })])
  )
  const handlers = [
    TestSftp.implement(Partner, (tenant) => servers[tenant]),
    ...tenants.map((tenant) => watchWith({ every: "1 minute" }, Partner.for(tenant)))
  ]
  await onFakes(handlers, function* () {
    yield* Effect.sleep("90 seconds")
    const finding = {
      cause: "WATCH_CANNOT_LOOK",
      evidence: expect.stringContaining('Watch "orders(t7)" cannot look at "/out"')
    }
    expect(yield* Runs.failures).toMatchObject([
      { activity: "partner/scan", code: "NO_SUCH_FILE", retrying: 1, since: 0 }
    ])
    expect((yield* Runs.failures)[0].watches).toMatchObject([{ name: "orders(t7)", folder: "/out" }])
    const frontPage = markup`${yield* attention(yield* now, false)}`.text
    expect(frontPage).toMatch(/>orders\(t7\)<\/a> <span class="muted">\/out</)
    expect((yield* Diagnosis.ofTaskList("default"))[0]).toMatchObject(finding)
    expect((yield* Diagnosis.ofRun("watch:orders(t7)"))[0]).toMatchObject(finding)
    servers.t7.put("/out/", "")
    expect(yield* Effect.delay(Runs.failures, "70 seconds")).toEqual([])
  })
})

it("backs off on a refused login, and tries at once when a worker starts", async () => {
  const logins = []
  const refuse = () =>
    Effect.flatMap(now, (time) => (logins.push(time / 60_000), refusal("AUTHENTICATION", "LOGIN_FAILED")))
  const handlers = [watchWith({ every: "1 minute" }), ...handlersOf("partner", refuse)]
  await onFakes(handlers, function* () {
    yield* Effect.sleep("150 minutes")
    yield* Effect.scoped(Effect.andThen(startWorker(handlers), Effect.sleep(1000)))
  })
  expect(logins.map(Math.round)).toEqual([0, 4, 20, 80, 140, 150])
})
