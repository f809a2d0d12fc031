/**
 * V8's limit includes the young generation, which holds nothing for long. By default Node 24 gives the young generation
 * up to this many bytes.
 */
const youngGeneration = 192 * 2 ** 20

/** About how many bytes of lasting objects this process can hold: on Node 24, what `--max-old-space-size` sets. */
export const heapLimit = (): number => {
  // The main entry point imports no module of Node, so `node:v8` is loaded here.
  const limit = process.getBuiltinModule("node:v8").getHeapStatistics().heap_size_limit
  return Math.max(limit - youngGeneration, limit / 4)
}
