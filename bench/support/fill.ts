// Fills a store by copying one real finished run and one real sleeping run, with their events.
import { DatabaseSync } from "node:sqlite"
import { Effect } from "effect"
import postgres from "postgres"
import { Flow, runtimeFor, Sleeper, step, workflows } from "../engines/pulse.ts"

const columns =
  "workflow, task_list, queue, status, started_at, deadline, ended_at, wake_at, events, messages_posted, messages_read, detail"

const copies = ({ key, numbers, prefix, random }, id, from, count) => {
  const source = `FROM (${numbers(from, from + count - 1)}) AS numbers CROSS JOIN`
  return `
    INSERT INTO ${prefix}runs (key, id, ${columns}) SELECT ${key}, 'order:' || ${random}, ${columns} ${source} ${prefix}runs WHERE id = '${id}';
    INSERT INTO ${prefix}events (run, number, event) SELECT ${key}, number, event ${source} ${prefix}events
      WHERE run = (SELECT key FROM ${prefix}runs WHERE id = '${id}');
    INSERT INTO ${prefix}entries (run, kind, name, value) SELECT ${key}, 'label', name, name || n % CASE WHEN name = 'tenant' THEN 50 ELSE 3 END ${source}
      (SELECT 'tenant' AS name UNION ALL SELECT 'region') AS labels;`
}

/** An outage: the runs of every hundredth key have failed or are retrying, and every fiftieth is on another task list. */
const outage = ({ key, numbers, prefix }, count) => {
  const every = (step) => `key IN (SELECT ${key} FROM (${numbers(0, count - 1)}) AS numbers WHERE n % ${step} = 0)`
  return `
    UPDATE ${prefix}runs SET failure = '["Step","HTTP_503"]', failed_at = started_at, failing_since = started_at,
      status = CASE WHEN status = 'succeeded' THEN 'failed' ELSE status END WHERE ${every(100)};
    UPDATE ${prefix}runs SET task_list = 'emails' WHERE ${every(50)};`
}

const sqlite = {
  prefix: "v3_",
  key: "printf('00000000-0000-7000-8000-%012x', n)",
  random: "lower(hex(randomblob(16)))",
  numbers: (from, to) =>
    `WITH RECURSIVE s (n) AS (SELECT ${from} UNION ALL SELECT n + 1 FROM s WHERE n < ${to}) SELECT n FROM s`
}
const postgresql = {
  prefix: "pulse.v3_",
  key: "'00000000-0000-7000-8000-' || lpad(to_hex(n), 12, '0')",
  random: "md5(n::text)",
  numbers: (from, to) => `SELECT generate_series(${from}, ${to}) AS n`
}

const execute = async (place, script) => {
  if (place.filename) {
    using database = new DatabaseSync(place.filename)
    database.exec(`PRAGMA cache_size = -500000; ${script} PRAGMA wal_checkpoint(TRUNCATE)`)
  } else {
    const sql = postgres(place.url)
    for (const statement of [script, "VACUUM ANALYZE", "CHECKPOINT"]) await sql.unsafe(statement)
    await sql.end()
  }
}

/** Adds copies of the run that has an id. */
export const copyRun = (place, id, count) => execute(place, copies(place.filename ? sqlite : postgresql, id, 0, count))

/** The copies have random ids, and the labels of 50 tenants and 3 regions. The originals are "finished" and "sleeping". */
export const fill = async (place, finished, sleeping) => {
  const runtime = runtimeFor(place, { handlers: [...workflows(), step] })
  await runtime.runPromise(
    Effect.all([Sleeper.start(undefined, { id: "sleeping" }), Flow.execute(0, { id: "finished" })])
  )
  await runtime.dispose()
  const dialect = place.filename ? sqlite : postgresql
  const script =
    copies(dialect, "sleeping", 0, sleeping) +
    copies(dialect, "finished", sleeping, finished) +
    outage(dialect, sleeping + finished)
  await execute(place, script)
  return place
}
