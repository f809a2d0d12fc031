// What we keep in a namespace beside runs. A record is a workflow that no worker runs. Only the record of a run's feeds
// holds a user's values, so the other records need no encryption.

/** The task queue of all records. */
export const recordQueue = "pulse/records"
