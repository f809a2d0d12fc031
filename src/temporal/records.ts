// What we keep in a namespace beside runs. A record is a workflow that no worker runs. It holds no user's value, so it is
// never encrypted.
import { Client, type WorkflowClient } from "@temporalio/client"
import type { Link } from "./link.ts"

/** The task queue of all records. */
export const recordQueue = "pulse/records"

/** A client with no codec, over a link's connection. */
export const recordsOn = ({ client }: Link): WorkflowClient =>
  new Client({ connection: client.connection, namespace: client.options.namespace }).workflow
