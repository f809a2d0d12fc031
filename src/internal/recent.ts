/** Sets an entry of a map, and keeps only the `most` entries that were set last. */
export const setRecent = <K, V>(map: Map<K, V>, key: K, value: V, most = 1000): void => {
  map.delete(key)
  map.set(key, value)
  if (map.size > most) map.delete(map.keys().next().value!)
}
