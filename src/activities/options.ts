/** Names the first option that a handler does not have. Types miss one that comes from a `Config` or a spread. */
export const unknownOption = (given: object, known: Readonly<Record<string, true>>): string | undefined =>
  Object.keys(given).find((name) => !Object.hasOwn(known, name))
