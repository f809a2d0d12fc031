import { startTemporal } from "../../examples/servers/temporal.ts"
import { startPostgres } from "./postgres.ts"

/** One PostgreSQL serves all tests, each in a schema of its own, and one Temporal, each on task queues of its own. */
export default async (project) => {
  const [temporal, postgres] = await Promise.all([startTemporal(), startPostgres()])
  project.provide("postgresUrl", postgres.url)
  project.provide("temporalAddress", temporal.address)
  return () => Promise.all([postgres.stop(), temporal.stop()])
}
