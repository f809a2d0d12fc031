/** How many bytes this process's heap may grow to. The main entry point imports nothing of Node's, so it asks here. */
export const heapLimit = (): number => process.getBuiltinModule("node:v8").getHeapStatistics().heap_size_limit
