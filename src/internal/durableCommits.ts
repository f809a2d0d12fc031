/**
 * SQL for the level of `synchronous_commit` to use. With `off` PostgreSQL acknowledges a commit that a crash can still lose.
 * Every other level waits for its disk.
 */
export const durableCommits = "coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on')"
