// The program of the writer thread. It is sent there as the text of this one function, so that a bundle needs no file
// beside it. The function therefore uses nothing from outside itself.
import type { SQLInputValue, StatementSync } from "node:sqlite"

/** What the thread is started with. */
export interface WriterData {
  readonly filename: string
  readonly inode: bigint
  readonly pragmas: string
}

/** A statement with its parameters. The thread keeps each text under its number, so a text is sent only once. */
export type Sent = readonly [number: number, parameters: ReadonlyArray<unknown>, text?: string]

/** Writes that are stored together, unless a check gives a row. */
export interface Batch {
  readonly checks: ReadonlyArray<Sent>
  readonly writes: ReadonlyArray<Sent>
}

/** The rows of the last write, or why there are none. After an error the writes may still have been stored. */
export type Answer = ReadonlyArray<object> | "found" | "busy" | Error

/**
 * Answers the batches in order. Batches that have queued up share one transaction, and so one sync. The message `null`
 * closes the connection.
 */
export function writerProgram(): void {
  const { parentPort, receiveMessageOnPort, workerData } = process.getBuiltinModule("node:worker_threads")
  const [{ statSync }, { DatabaseSync }] = [
    process.getBuiltinModule("node:fs"),
    process.getBuiltinModule("node:sqlite")
  ]
  const { filename, inode, pragmas } = workerData as WriterData
  // Another file may have replaced the database, before or while the connection is opened.
  if (statSync(filename, { bigint: true }).ino !== inode) process.exit()
  const database = new DatabaseSync(filename)
  if (statSync(filename, { bigint: true }).ino !== inode) process.exit()
  database.exec(pragmas)
  const [texts, prepared] = [new Array<string | undefined>(), new Array<StatementSync>()]

  const writer = {
    run([number, parameters]: Sent): Array<object> {
      return (prepared[number] ??= database.prepare(texts[number]!)).all(...(parameters as Array<SQLInputValue>))
    },
    store(batches: ReadonlyArray<Batch>): Array<Answer> {
      for (const [number, , text] of batches.flatMap(({ checks, writes }) => [...checks, ...writes]))
        texts[number] ??= text
      try {
        database.exec("BEGIN IMMEDIATE")
        const answers = batches.map(({ checks, writes }): Answer =>
          checks.some((check) => writer.run(check).length > 0) ? "found" : (writes.map(writer.run).at(-1) ?? [])
        )
        database.exec("COMMIT")
        return answers
      } catch (error) {
        const isLocked = (error as { errcode: number }).errcode % 256 === 5
        return batches.map(() => (isLocked ? "busy" : (error as Error)))
      } finally {
        if (database.isTransaction) database.exec("ROLLBACK")
      }
    }
  }

  parentPort!.on("message", (first: Batch | null) => {
    const queued = [first]
    for (let next; (next = receiveMessageOnPort(parentPort!));) queued.push(next.message)
    const batches = queued.filter((batch) => batch !== null)
    for (const answer of batches.length === 0 ? [] : writer.store(batches)) parentPort!.postMessage(answer)
    if (batches.length === queued.length) return
    database.close()
    process.exit()
  })
  parentPort!.postMessage("ready")
}
