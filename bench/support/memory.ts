/** Starts sampling resident memory, and gives a function for the peak in MB. A child's `maxRSS` can be its parent's. */
export const watchMemory = () => {
  let peak = 0
  const sample = () => (peak = Math.max(peak, process.memoryUsage.rss() / 1e6))
  setInterval(sample, 10).unref()
  return sample
}
