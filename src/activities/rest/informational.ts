// A client must pass over any 1xx (RFC 9110, section 15.2). undici does, except that it drops the connection on a
// "100 Continue", although the server goes on to carry the request out. It has no option or hook for that.

interface Parser {
  onHeadersComplete(status: number, ...rest: Array<unknown>): number
}

const processing = 102

/** Makes undici's parser for this socket read a 100 as a 102, which undici skips. */
export const passOverContinue = (socket: object): void => {
  const key = Object.getOwnPropertySymbols(socket).find(({ description }) => description === "parser")
  const parser: Parser | null | undefined = key && Reflect.get(socket, key)
  if (!parser || Object.hasOwn(parser, "onHeadersComplete")) return
  const original = parser.onHeadersComplete.bind(parser)
  parser.onHeadersComplete = (status, ...rest) => original(status === 100 ? processing : status, ...rest)
}
