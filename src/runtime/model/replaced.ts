// A run gives up its id when a restart takes it. The id that it gets is stored.

interface Run {
  readonly id: string
  readonly key: string
}

/** The id of a run once a restart has replaced it. */
export const replacedId = ({ id, key }: Run): string => `${id}~${key}`

/** Whether a restart has replaced a run. */
export const isReplaced = ({ id, key }: Run): boolean => id.endsWith(`~${key}`)
