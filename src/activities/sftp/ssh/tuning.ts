// All that reaches into ssh2's private fields, for speed. A transfer's cost is mostly the garbage that it makes.
import { randomFillSync } from "node:crypto"
import { Socket } from "node:net"
import type { Client, SFTPWrapper } from "ssh2"

interface Cipher {
  allocPacket(length: number): Buffer
}

interface Decipher {
  _onPayload(payload: Buffer): unknown
}

interface ClientInternals {
  readonly _protocol: {
    readonly _cipher: Cipher
    readonly _decipher?: Decipher
    channelData(channel: number, data: Buffer): void
    channelWindowAdjust(channel: number, amount: number): void
  }
}

interface ChannelInternals extends ClientInternals {
  readonly _maxReadLen: number
  readonly _maxWriteLen: number
  readonly _extensions: Readonly<Record<string, string>>
  readonly _isOpenSSH: boolean
  readonly _pktLen: number
  /** What waits for room in the server's window. */
  readonly _buffer: Array<Buffer>
  readonly _requests: Record<number, { readonly cb: (error?: Error | null) => void }>
  _writeReqid: number
  readonly incoming: { window: number }
  readonly outgoing: { readonly id: number; readonly packetSize: number; readonly state: string; window: number }
}

/** `SSH_FXP_WRITE` */
const writeRequest = 6

/** `SSH_MSG_CHANNEL_DATA` */
const channelData = 94

/** Buffers of up to this many bytes are left to the garbage collector. */
const large = 16_384

/** Gives a large buffer's memory back at once. Left to itself, V8 would mark its whole heap for every 20 MB of them. */
const free = (bytes: Uint8Array): void => {
  // A packet has at most 256 bytes around its payload. More than that is Node's pool, which others share.
  if (bytes.buffer.byteLength - bytes.length <= 256) (bytes.buffer as ArrayBuffer).transfer(0)
}

/** Whether a cipher or decipher is the one whose way with buffers is known. */
const isGcm = <A extends object>(cipher: A | undefined): cipher is A =>
  cipher?.constructor.name === "AESGCMCipherNative" || cipher?.constructor.name === "AESGCMDecipherNative"

const protocolOf = (client: Client): ClientInternals["_protocol"] => (client as Client & ClientInternals)._protocol

const internalsOf = (sftp: SFTPWrapper): ChannelInternals => sftp as SFTPWrapper & ChannelInternals

/** What a server has said about itself. */
export interface Capabilities {
  /** The most bytes in one read or write. */
  readonly requestSize: number
  readonly posixRename: boolean
  readonly fsync: boolean
  /** OpenSSH serves requests strictly in order. Others may not. */
  readonly inOrder: boolean
}

/** What ssh2 has learnt while it opened the channel. */
export const capabilitiesOf = (sftp: SFTPWrapper): Capabilities => {
  const { _extensions, _isOpenSSH, _maxReadLen, _maxWriteLen } = internalsOf(sftp)
  const posixRename = _extensions["posix-rename@openssh.com"] === "1"
  return {
    requestSize: Math.min(_maxReadLen, _maxWriteLen, 224 * 1024),
    posixRename,
    fsync: _extensions["fsync@openssh.com"] === "1",
    inOrder: _isOpenSSH && posixRename
  }
}

/** A socket that reads in large pieces into one buffer, and sends a tick's writes in one system call. */
export const fastSocket = (client: Client): Socket => {
  const buffer = Buffer.allocUnsafe(1024 * 1024)
  const callback = (length: number): boolean => {
    // This decipher keeps nothing of its input. Others work in place, and need a copy.
    const copies = isGcm(protocolOf(client)._decipher)
    socket.emit("data", copies ? buffer.subarray(0, length) : Buffer.from(buffer.subarray(0, length)))
    return true
  }
  const socket = new Socket({ onread: { buffer, callback } }).setNoDelay(true)
  const write = socket.write.bind(socket)
  const writeCorked = (data: Uint8Array): boolean => {
    if (socket.writableCorked === 0) {
      socket.cork()
      process.nextTick(() => socket.uncork())
    }
    const isSpent = data.length > large && isGcm(protocolOf(client)._cipher)
    return isSpent ? write(data, (error) => error || free(data)) : write(data)
  }
  // `connect` puts Node's own `write` back, so a subclass cannot override it.
  return socket.prependOnceListener("connect", () => (socket.write = writeCorked))
}

/** Has full packets built in one buffer, under the cipher that only reads them. */
const reusePacketBuffer = (cipher: Cipher): void => {
  const allocate = cipher.allocPacket.bind(cipher)
  let full = { length: large, packet: allocate(large) }
  cipher.allocPacket = (length) => {
    if (length > full.length) full = { length, packet: allocate(length) }
    return length === full.length ? randomFillSync(full.packet, 5 + length) : allocate(length)
  }
}

/** Frees each large packet once it is read, so a reply's bytes must be copied to be kept. */
const freeReadPackets = (decipher: Decipher): void => {
  const read = decipher._onPayload
  decipher._onPayload = (payload) => {
    const result = read(payload)
    if (payload.length > large && payload[0] === channelData) free(payload)
    return result
  }
}

/** Each set of keys comes with a new cipher and decipher, so this follows every handshake. */
export const tuneCiphers = (client: Client): void => {
  const { _cipher, _decipher } = protocolOf(client)
  if (isGcm(_cipher)) reusePacketBuffer(_cipher)
  if (isGcm(_decipher)) freeReadPackets(_decipher)
}

/** Has large replies put together in one buffer, and not each in a new one. ssh2 copies their data out at once. */
export const reuseReplyBuffer = (sftp: SFTPWrapper): void => {
  const buffer = Buffer.allocUnsafe(256 * 1024)
  let reply: Buffer | undefined
  Object.defineProperty(sftp, "_pkt", {
    get() {
      const length = internalsOf(sftp)._pktLen
      return (reply ??= length > large && length <= buffer.length ? buffer.subarray(0, length) : undefined)
    },
    set(value: Buffer | undefined) {
      reply = value
    }
  })
}

/** `sftp.write` for at most `requestSize` bytes, without its copy of them. They must not change until `done`. */
export const writeUncopied = (
  sftp: SFTPWrapper,
  handle: Buffer,
  data: Buffer,
  position: number,
  done: (error?: Error | null) => void
): void => {
  const channel = internalsOf(sftp)
  const { _buffer: queue, _protocol, outgoing } = channel
  // Only ssh2 can start a queue, and a small request is better off in one packet.
  const startsQueue = queue.length === 0 && outgoing.window <= 25 + handle.length + data.length
  if (startsQueue || data.length < 2 * outgoing.packetSize || outgoing.state !== "open")
    return sftp.write(handle, data, 0, data.length, position, done)
  const id = (channel._writeReqid = (channel._writeReqid + 1) >>> 0)
  const header = Buffer.allocUnsafe(25 + handle.length)
  let at = header.writeUInt32BE(header.length - 4 + data.length)
  at = header.writeUInt8(writeRequest, at)
  at = header.writeUInt32BE(id, at)
  at = header.writeUInt32BE(handle.length, at)
  at = header.writeBigUInt64BE(BigInt(position), at + handle.copy(header, at))
  header.writeUInt32BE(data.length, at)
  channel._requests[id] = { cb: done }
  if (queue.length > 0) return void queue.push(header, data)
  outgoing.window -= header.length + data.length
  _protocol.channelData(outgoing.id, header)
  for (at = 0; at < data.length; at += outgoing.packetSize)
    _protocol.channelData(outgoing.id, data.subarray(at, at + outgoing.packetSize))
}

/** ssh2 lets a server send only 2 MiB ahead. The number of reads in flight is the limit that matters here. */
export const widenWindow = (sftp: SFTPWrapper): void => {
  const { _protocol, incoming, outgoing } = internalsOf(sftp)
  const extra = 2 ** 30
  if (incoming.window > extra / 2) return
  incoming.window += extra
  _protocol.channelWindowAdjust(outgoing.id, extra)
}
