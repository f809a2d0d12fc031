/** The first items, up to the one with which their sizes reach `bytes`. */
export const withinBytes = <A>(items: Iterable<A>, bytes: number, sizeOf: (item: A) => number): Array<A> => {
  const taken: Array<A> = []
  for (const item of items) {
    if (bytes <= 0) break
    bytes -= sizeOf(item)
    taken.push(item)
  }
  return taken
}
