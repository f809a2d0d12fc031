import { startPostgres } from "./postgres.ts"

/** One PostgreSQL serves all tests, each in a schema of its own. */
export default async (project) => {
  const { stop, url } = await startPostgres()
  project.provide("postgresUrl", url)
  return stop
}
