/** V8's limit includes the young generation, which holds nothing for long. Node 24 gives that up to this size by default. */
const youngGeneration = 192 * 2 ** 20

/** About how many bytes of lasting objects this process can hold: on Node 24, what `--max-old-space-size` sets. */
export const heapLimit = (): number => {
  // The main entry point imports nothing of Node's, so it asks here.
  const limit = process.getBuiltinModule("node:v8").getHeapStatistics().heap_size_limit
  return Math.max(limit - youngGeneration, limit / 4)
}
