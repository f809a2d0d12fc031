// An SFTP server whose answers a test scripts, and the faults to script it with.
import { onTestFinished } from "vitest"
import { startSftpServer } from "../../examples/servers/sftp.ts"
import { Bank, withBank } from "../support/clients.ts"
import { folderWith, noise } from "../support/files.ts"

export const [denied, failure, unsupported] = [3, 4, 8]
export const content = noise(500_000)

/** `script` maps a request's type to what happens in place of serving it. It also gets a count for that type. */
export const setUp = async (script = {}, files = { "/remote": content }) => {
  const counts = {}
  const onRequest = (request) =>
    (script[request.type] ?? ((each) => each.serve()))(
      request,
      (counts[request.type] = (counts[request.type] ?? 0) + 1)
    )
  const server = await startSftpServer({ onRequest })
  onTestFinished(server.stop)
  for (const [path, bytes] of Object.entries(files)) server.files.set(path, { content: Buffer.from(bytes) })
  const folder = folderWith({ local: content })
  return {
    ...server,
    counts,
    folder,
    run: (effect) => withBank(server.login, effect),
    upload: (options) => Bank.upload({ from: `${folder}/local`, to: "/copy", ...options }),
    download: (options) => Bank.download({ from: "/remote", to: `${folder}/copy`, ...options }),
    text: (path) => server.files.get(path)?.content.toString(),
    names: () => [...server.files.keys()].sort()
  }
}

export const die = ({ socket }) => socket.resetAndDestroy()
export const first = (fault) => (request, count) => (count === 1 ? fault(request) : request.serve())
/** Does what is asked, but the reply never leaves. */
export const loseReply = (request) => {
  request.socket.cork()
  request.serve()
  die(request)
}
