// What we keep in a namespace beside runs. A record is a workflow that no worker runs. It holds no user's value, so it is
// never encrypted.

/** The task queue of all records. */
export const recordQueue = "pulse/records"
