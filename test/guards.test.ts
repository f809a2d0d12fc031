// Each row is a change that was left half done. The compiler must point at the file that finishes it.
import { spawnSync } from "node:child_process"
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { expect, it, onTestFinished } from "vitest"

/** Adds a line to a file in `src`, after the first place that has the text `after`. */
interface Edit {
  readonly file: string
  readonly after: string
  readonly add: string
}

interface Guard {
  readonly change: string
  readonly edits: ReadonlyArray<Edit>
  /** The files in `src` that must then fail to compile, each with a word that its errors must have. */
  readonly failsIn: Readonly<Record<string, string>>
}

const taskField = (add: string): Edit => ({
  file: "runtime/engine/store/Store.ts",
  after: "interface TaskRow extends Rank {",
  add
})

const taskColumn: Edit = {
  file: "stores/sql/tables.ts",
  after: "...taskQueue,",
  add: "probe: integer((task) => task.probe),"
}

const formatColumn = (add: string): Edit => ({ file: "stores/sql/releasedFormats.ts", after: "tasks: {", add })

const optionIn = (after: string, add: string): Edit => ({ file: "runtime/model/definition.ts", after, add })

const eventEdit = (after: string, add: string): Edit => ({ file: "runtime/model/history.ts", after, add })

const guards: ReadonlyArray<Guard> = [
  {
    change: "a history event that nothing handles",
    edits: [eventEdit("Event = Schema.Union([", 'Schema.TaggedStruct("LockTaken", { at, step }),')],
    failsIn: {
      "runtime/decider/Steps.ts": "LockTaken",
      "runtime/decider/Replay.ts": "LockTaken",
      "diagnosis/narrate.ts": "LockTaken",
      "diagnosis/timeline.ts": "LockTaken"
    }
  },
  {
    change: "a call option that is not merged",
    edits: [optionIn("interface CallOptions extends PrecedenceOptions {", "readonly probe?: number | undefined")],
    failsIn: { "runtime/model/definition.ts": "probe" }
  },
  {
    change: "a call option that is not recorded",
    edits: [optionIn("Record<keyof CallOptions, unknown> {", "readonly probe: number")],
    failsIn: { "runtime/decider/commands.ts": "probe" }
  },
  {
    change: "a recorded call option that reaches no worker",
    edits: [eventEdit('"ActivityScheduled", {', "probe: Schema.optionalKey(Schema.Int),")],
    failsIn: { "runtime/decider/settle.ts": "probe" }
  },
  {
    change: "an optional field of a task, without a column",
    edits: [taskField("readonly probe?: number")],
    failsIn: { "stores/sql/rows.ts": "probe" }
  },
  {
    change: "a column that is neither migrated nor read",
    edits: [taskField("readonly probe: number"), taskColumn],
    failsIn: { "stores/sql/formats.ts": "probe", "stores/sql/rows.ts": "probe" }
  },
  {
    change: "a column that is migrated with another type",
    edits: [taskField("readonly probe: number"), taskColumn, formatColumn('probe: "text NOT NULL",')],
    failsIn: { "stores/sql/formats.ts": "probe" }
  },
  {
    change: "a column that the stored rows would have no value for",
    edits: [
      {
        file: "stores/sql/formats.ts",
        after: 'tablePrefix: "v3_",\n  columns: {',
        add: 'workers: { probe: "text NOT NULL" },'
      }
    ],
    failsIn: { "stores/sql/formats.ts": "DEFAULT" }
  },
  {
    change: "a column that is migrated and not declared",
    edits: [formatColumn('probe: "integer",')],
    failsIn: { "stores/sql/formats.ts": "probe" }
  },
  {
    change: "an SFTP operation without a handler or a method",
    edits: [
      {
        file: "activities/sftp/definitions.ts",
        after: "const shapes = {",
        add: "touch: { ...simple, payload: { path } },"
      }
    ],
    failsIn: { "activities/sftp/handlers.ts": "touch", "activities/sftp/Sftp.ts": "touch" }
  },
  {
    change: "an SFTP request that the real server and the fake lack",
    edits: [
      {
        file: "activities/sftp/remote.ts",
        after: "interface Remote extends Volume {",
        add: "readonly touch: (path: string) => Effect.Effect<void, FileError>"
      }
    ],
    failsIn: { "activities/sftp/ssh/sshRemote.ts": "touch", "testing/MemoryRemote.ts": "touch" }
  },
  {
    change: "a REST operation without a definition or a handler",
    edits: [
      {
        file: "activities/rest/definitions.ts",
        after: "RestError, Sent>> & {",
        add: "readonly probe: WithCleanup<Request, StoredReply, RestError>"
      }
    ],
    failsIn: { "activities/rest/definitions.ts": "probe", "activities/rest/handlers.ts": "probe" }
  }
]

const root = resolve(import.meta.dirname, "..")

/** Edits a copy of `src`, compiles some of its files, and gives each error with its explanation. */
const errorsAfter = (edits: ReadonlyArray<Edit>, files: ReadonlyArray<string>): Array<string> => {
  const folder = mkdtempSync(join(tmpdir(), "pulse-guard-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  for (const name of ["src", "package.json"]) cpSync(join(root, name), join(folder, name), { recursive: true })
  symlinkSync(join(root, "node_modules"), join(folder, "node_modules"))
  for (const { add, after, file } of edits) {
    const path = join(folder, "src", file)
    const text = readFileSync(path, "utf8")
    expect(text, `the place to edit in ${file}`).toContain(after)
    writeFileSync(
      path,
      text.replace(after, () => `${after}\n${add}\n`)
    )
  }
  const config = { extends: join(root, "tsconfig.json"), include: files.map((file) => `src/${file}`) }
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify(config))
  const tsc = join(root, "node_modules/typescript/bin/tsc")
  const options = { cwd: folder, encoding: "utf8" } as const
  const { stdout } = spawnSync(
    process.execPath,
    [tsc, "--pretty", "false", "--noErrorTruncation", "--singleThreaded"],
    options
  )
  return stdout.split(/\n(?! )/).filter(Boolean)
}

it("compiles the guarded files while nothing is changed", () => {
  expect(
    errorsAfter(
      [],
      guards.flatMap(({ failsIn }) => Object.keys(failsIn))
    )
  ).toEqual([])
})

it.for(guards.map((guard) => [guard.change, guard] as const))("does not compile %s", ([, { edits, failsIn }]) => {
  const errors = errorsAfter(edits, Object.keys(failsIn))
  for (const [file, word] of Object.entries(failsIn))
    expect(errors.filter((error) => error.startsWith(`src/${file}(`)).join("\n"), file).toContain(word)
})
