// The values of the memory store, so that a test can encrypt it and change its keys.
import * as Effect from "effect/Effect"
import { type StoredValue, valuesPerPage } from "../../contract/keys.ts"
import type { MemoryTables } from "./MemoryTables.ts"
import { placeOf, type Site, type StoredValues } from "./values.ts"

/** A value, with the way to replace it. */
interface Cell extends StoredValue {
  readonly set: (text: string) => void
}

const cellsOf = (tables: MemoryTables, site: Site, owner: string): Array<Cell> => {
  const record = tables.records.get(owner)
  const cell = (id: string | number, place: string, text: string | null, set: Cell["set"]): Array<Cell> =>
    text === null ? [] : [{ row: [owner, id], owner, place, text, set }]
  const inMap = <Id extends string | number, Row>(
    rows: Map<Id, Row> | undefined,
    toCell: (row: Row, id: Id) => readonly [place: string, text: string | null, withText: (text: string) => Row]
  ): Array<Cell> =>
    [...(rows ?? [])].flatMap(([id, row]) => {
      const [place, text, withText] = toCell(row, id)
      return cell(id, place, text, (next) => rows!.set(id, withText(next)))
    })
  switch (site) {
    case "events":
    case "keptEvents": {
      const events = site === "events" ? record?.history : record?.keptEvents
      return inMap(events, (event, position) => [placeOf.event(position), event, (next) => next])
    }
    case "messages":
      return inMap(record?.inbox, (row) => [
        placeOf.message(row.signal),
        row.message,
        (message) => ({ ...row, message, bytes: message.length })
      ])
    case "entries":
      return inMap(record?.entries, (row) => [
        placeOf.entry(row),
        row.kind === "label" ? null : row.value,
        (value) => ({ ...row, value })
      ])
    case "feeds":
      return (tables.feeds.logs.get(owner) ?? []).flatMap((row) =>
        cell(row.number, placeOf.feedBatch(row.step, row.task, row.serial), row.text, (text) => (row.text = text))
      )
    case "specs":
      return [...tables.tasks(owner)].flatMap((task) =>
        cell(task.id, placeOf.spec(task.id), task.spec, (spec) => (task.spec = spec))
      )
    case "checkpoints":
      return [...tables.tasks(owner)].flatMap((task) =>
        cell(task.id, placeOf.checkpoint(task.id), task.progress, (progress) => (task.progress = progress))
      )
    case "endings":
      return inMap(tables.hooks.endings, (row) => [
        placeOf.detail(true),
        row.run === owner ? row.outcome : null,
        (outcome) => ({ ...row, outcome })
      ])
    case "details": {
      if (record === undefined) return []
      const { state } = record
      const place = placeOf.detail(state.row.endedAt !== null)
      return cell(0, place, state.row.detail, (detail) => (state.row = { ...state.row, detail }))
    }
  }
}

const compare = ([run, id]: StoredValue["row"], [otherRun, otherId]: StoredValue["row"]): number =>
  run === otherRun ? Number(id! > otherId!) - Number(id! < otherId!) : run! < otherRun! ? -1 : 1

/** The part of the memory store that reads and replaces values. Each page scans every row. */
export const memoryValues = (tables: MemoryTables): StoredValues => ({
  values: (site, { after }, only) =>
    Effect.sync(() => {
      // A task that a worker holds outlasts the purge of its run.
      const runs = only
        ? [only]
        : new Set([...tables.records.keys(), ...Array.from(tables.heldTasks, ({ run }) => run)])
      return [...runs]
        .flatMap((run) => cellsOf(tables, site, run))
        .filter(({ row }) => after === undefined || compare(row, after) > 0)
        .sort((a, b) => compare(a.row, b.row))
        .slice(0, valuesPerPage)
        .map(({ set: _, ...value }) => value)
    }),
  replaceValues: (site, values) =>
    Effect.sync(() => {
      let count = 0
      for (const [owner, own] of Map.groupBy(values, (value) => value.owner)) {
        const cells = new Map(cellsOf(tables, site, owner).map((cell) => [cell.row[1], cell]))
        for (const { next, row, text } of own) {
          const cell = cells.get(row[1])
          if (cell?.text !== text) continue
          cell.set(next)
          count++
        }
      }
      return count
    })
})
