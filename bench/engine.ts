import { closeSync, fsyncSync, openSync, writeSync } from "node:fs"
import { backlog } from "./engine/backlog.ts"
import { cancel } from "./engine/cancel.ts"
import { check } from "./engine/check.ts"
import { encryption } from "./engine/encryption.ts"
import { fairness } from "./engine/fairness.ts"
import { feeds } from "./engine/feeds.ts"
import { idle } from "./engine/idle.ts"
import { jobs } from "./engine/jobs.ts"
import { inOrder } from "./engine/inOrder.ts"
import { embedded } from "./engine/peers.ts"
import { shapes } from "./engine/shapes.ts"
import { snapshot } from "./engine/snapshot.ts"
import { workers } from "./engine/workers.ts"
import { median, seconds } from "./support/measure.ts"
import { inFolder } from "./support/places.ts"

const disk = () =>
  inFolder(async (folder) => {
    const file = openSync(`${folder}/probe`, "w")
    const times = []
    for (let i = 0; i < 300; i++) times.push(await seconds(() => fsyncSync(file, writeSync(file, Buffer.alloc(4096)))))
    closeSync(file)
    console.log(`Writing and syncing 4 KiB takes ${(median(times) * 1000).toFixed(2)} ms.\n`)
  })

export const parts = {
  disk,
  shapes,
  sqlite: () => embedded("SQLite", 10),
  postgres: () => embedded("PostgreSQL", 5),
  jobs,
  backlog,
  idle,
  workers,
  fairness,
  inOrder,
  encryption,
  feeds,
  snapshot,
  check,
  cancel
}
