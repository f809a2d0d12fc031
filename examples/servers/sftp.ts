// A small SFTP server on loopback that keeps its files in memory. The demo makes it stall, and the tests do worse.
import { generateKeyPairSync } from "node:crypto"
import { once } from "node:events"
import { type AddressInfo, createServer, type Socket } from "node:net"
import ssh2, { type AuthContext, type ParsedKey, type ServerConfig, type SFTPWrapper } from "ssh2"

const { OPEN_MODE, STATUS_CODE } = ssh2.utils.sftp

/** A request on its way in. Nothing happens unless `serve` or `refuse` is called. */
export interface Request {
  readonly type: string
  /** The path, also for a request on a handle. */
  readonly path: string
  /** What follows the path or the handle: flags, a new path, or an offset with a length or data. They may be changed. */
  readonly args: Array<unknown>
  readonly socket: Socket
  readonly serve: () => void
  readonly refuse: (status: number) => void
}

export interface Options {
  readonly onRequest?: (request: Request) => void
  readonly onLogin?: (login: AuthContext) => void
  readonly config?: Partial<ServerConfig>
}

/** A file stays the same one through a rename, as on a disk. */
interface File {
  content: Buffer
  /** What the server says that its size is, if not the truth. */
  statedSize?: number
}

const attributes = (file: File | undefined) => ({
  mode: file ? 0o100644 : 0o40755,
  size: file?.statedSize ?? file?.content.length ?? 0,
  uid: 0,
  gid: 0,
  atime: 0,
  mtime: 0
})

const serveFiles = (sftp: SFTPWrapper, socket: Socket, files: Map<string, File>, { onRequest }: Options) => {
  const handles = new Map<string, { path: string; file?: File | undefined; listed?: boolean }>()
  const open = (id: number, path: string, file?: File) => {
    handles.set(String(id), { path, file })
    sftp.handle(id, Buffer.from(String(id)))
  }
  const on = <Args extends Array<unknown>>(
    type: string,
    serve: (id: number, name: string, ...args: Args) => number | void
  ) =>
    sftp.on(type, (id: number, target: string | Buffer, ...args: Args) => {
      const refuse = (status: number | void) =>
        void (status !== undefined && socket.writable && sftp.status(id, status))
      const path = typeof target === "string" ? target : handles.get(String(target))!.path
      const request = { type, path, args, socket, refuse, serve: () => refuse(serve(id, String(target), ...args)) }
      if (onRequest) onRequest(request)
      else request.serve()
    })

  on("OPEN", (id, path, flags: number) => {
    if (files.has(path) && flags & OPEN_MODE.EXCL) return STATUS_CODE.FAILURE
    if (flags & (OPEN_MODE.TRUNC | OPEN_MODE.EXCL)) files.set(path, { content: Buffer.alloc(0) })
    return files.has(path) ? open(id, path, files.get(path)) : STATUS_CODE.NO_SUCH_FILE
  })
  on("READ", (id, handle, offset: number, length: number) => {
    const data = handles.get(handle)!.file!.content.subarray(offset, offset + length)
    return data.length > 0 ? sftp.data(id, data) : STATUS_CODE.EOF
  })
  on("WRITE", (_, handle, offset: number, data: Buffer) => {
    const file = handles.get(handle)!.file!
    file.content = Buffer.concat([file.content], Math.max(file.content.length, offset + data.length))
    data.copy(file.content, offset)
    return STATUS_CODE.OK
  })
  on("CLOSE", () => STATUS_CODE.OK)
  on("STAT", (id, path) =>
    files.has(path) || path === "/" ? sftp.attrs(id, attributes(files.get(path))) : STATUS_CODE.NO_SUCH_FILE
  )
  on("REMOVE", (_, path) => (files.delete(path) ? STATUS_CODE.OK : STATUS_CODE.NO_SUCH_FILE))
  on("RENAME", (_, from, to: string) => {
    if (!files.has(from)) return STATUS_CODE.NO_SUCH_FILE
    if (files.has(to)) return STATUS_CODE.FAILURE
    files.set(to, files.get(from)!).delete(from)
    return STATUS_CODE.OK
  })
  on("OPENDIR", (id, path) => open(id, path))
  on("READDIR", (id, handle) => {
    const folder = handles.get(handle)!
    if (folder.listed || files.size === 0) return STATUS_CODE.EOF
    folder.listed = true
    return sftp.name(
      id,
      Array.from(files, ([path, file]) => ({ filename: path.slice(1), longname: "", attrs: attributes(file) }))
    )
  })
}

/** Starts a server with one flat folder. `login` is what `NodeSftp.implement` needs to reach it. */
export const startSftpServer = async (options: Options = {}) => {
  const files = new Map<string, File>()
  const sockets = new Set<Socket>()
  const hostKey = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ type: "sec1", format: "pem" })
  const password = crypto.randomUUID()
  const checkPassword = (login: AuthContext) =>
    login.method === "password" && login.password === password ? login.accept() : login.reject(["password"])

  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.on("close", () => sockets.delete(socket)))
    const ssh = new ssh2.Server({ hostKeys: [hostKey], ...options.config }, (client) => {
      client.on("error", () => {}).on("authentication", options.onLogin ?? checkPassword)
      client.on("session", (accept) => accept().on("sftp", (start) => serveFiles(start(), socket, files, options)))
    })
    ssh.injectSocket(socket.on("error", () => {}))
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  const key = (ssh2.utils.parseKey(hostKey) as ParsedKey).getPublicSSH().toString("base64")
  return {
    files,
    sockets,
    login: {
      host: "127.0.0.1",
      port: (server.address() as AddressInfo).port,
      username: "demo",
      password,
      hostKey: { key }
    },
    stop() {
      server.close()
      for (const socket of sockets) socket.destroy()
    }
  }
}
