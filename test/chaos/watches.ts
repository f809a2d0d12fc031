// Files come to many watches on a real OpenSSH server, while watches are removed and created, and their worker is killed.
import { fork } from "node:child_process"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { setTimeout } from "node:timers/promises"
import { readLedger } from "../support/app.ts"
import { startSshd } from "../support/sshd.ts"

/** Gives `use` a folder for each watch, and a way to start workers. `script` is watchWorker.ts, or a bundle of it. */
export const withInboxes = async ({ count, script = new URL("watchWorker.ts", import.meta.url), ...settings }, use) => {
  const [root, sshd, children] = [mkdtempSync(`${tmpdir()}/pulse-watches-`), await startSshd(), []]
  const [all, ledger] = [Array.from({ length: count }, (_, n) => n), `${root}/ledger`]
  for (const n of all) mkdirSync(`${root}/${n}`)
  const start = async () => {
    const child = fork(script, [
      JSON.stringify({ place: { filename: `${root}/pulse.db` }, ...settings, ledger, root, login: sshd.options })
    ])
    const exit = once(child, "exit")
    const next = () =>
      Promise.race([once(child, "message"), exit.then(() => Promise.reject(new Error("The worker has ended.")))])
    const kill = () => (child.kill("SIGKILL"), exit)
    children.push(kill)
    await next()
    return { kill, ask: (...command) => (child.send(command), next().then(([{ value }]) => value)) }
  }
  const put = (n, number) => {
    writeFileSync(`${root}/${n}/next`, `${n}/${number}`)
    renameSync(`${root}/${n}/next`, `${root}/${n}/${number}.csv`)
  }
  try {
    return await use({ all, start, put, read: () => readLedger(ledger) })
  } finally {
    for (const kill of children) await kill()
    sshd.stop()
    rmSync(root, { recursive: true })
  }
}

export const until = async (isDone, timeout) => {
  for (const end = Date.now() + timeout; !(await isDone()) && Date.now() < end;) await setTimeout(200)
}

/** Each round brings a file for each watch, and kills the worker while it removes, purges and creates. */
export const watchChaos = ({ timeout = 40_000, rounds, ...settings }) =>
  withInboxes(settings, async ({ all, put, read, start }) => {
    const taken = () => new Set(read().map(({ file }) => file)).size
    let worker = await start()
    for (let round = 0; round < rounds; round++) {
      for (const n of all) put(n, round)
      await worker.ask("create", all)
      await until(() => taken() >= all.length * (round + 0.3), timeout)
      const some = all.filter((n) => (n + round) % 4 === 0)
      await worker.ask("remove", some)
      await worker.ask("purge")
      worker.ask(round % 2 === 0 ? "create" : "remove", all).catch(() => {})
      await setTimeout(Math.random() * all.length * 2)
      await worker.kill()
      worker = await start()
      await worker.ask("purge")
    }
    const since = Date.now()
    await worker.ask("create", all)
    const haveLooked = async () => (await worker.ask("list")).every(({ lastLookAt }) => lastLookAt > since)
    await until(
      async () => taken() === all.length * rounds && (await haveLooked()) && (await worker.ask("busy")) === 0,
      timeout
    )
    const runs = [
      ...new Map(read().map(({ file, idempotencyKey }) => [idempotencyKey, file.split("/").map(Number)])).values()
    ]
    const ordered = [...Map.groupBy(runs, ([n]) => n)].filter(([n]) => n % 2 > 0)
    return {
      watches: (await worker.ask("list")).length,
      lost: all.length * rounds - taken(),
      takenTwice: runs.length - taken(),
      outOfOrder: ordered.filter(([, files]) => files.some(([, number], index) => number !== index)).length
    }
  })
