/**
 * The stored name of one of a client's activities. The operations of format 1 have names like `bank.upload`. Later
 * operations have names like `bank/copy`, because a program may already define its own `bank.copy`.
 */
export const activityName = (client: string, operation: string, firstOperations: ReadonlyArray<string> = []): string =>
  `${client}${firstOperations.includes(operation) ? "." : "/"}${operation}`
