// Everything that uses ssh2's private fields. It is here for speed: most of a transfer's cost is garbage collection.
// Each function first checks the fields that it touches, and if they have another shape leaves ssh2 as it is.
import * as Predicate from "effect/Predicate"
import { randomFillSync } from "node:crypto"
import { Socket } from "node:net"
import type { Client, SFTPWrapper } from "ssh2"
import { field } from "../../../internal/errors.ts"

interface Cipher {
  allocPacket(length: number): Buffer
}

interface Decipher {
  _onPayload(payload: Buffer): unknown
}

/** The fields of an SFTP channel that sending a packet needs. */
interface Channel {
  readonly _protocol: {
    channelData(channel: number, data: Buffer): void
    channelWindowAdjust(channel: number, amount: number): void
  }
  /** The packets that wait for room in the server's window. */
  readonly _buffer: Array<Buffer>
  readonly _requests: Record<number, { readonly cb: (error?: Error | null) => void }>
  _writeReqid: number
  readonly incoming: { window: number }
  readonly outgoing: { readonly id: number; readonly packetSize: number; readonly state: string; window: number }
}

/** A check for each field of `A`. */
type Shape<A> = { readonly [Key in keyof A]-?: (field: unknown) => boolean }

const hasShape = <A>(shape: Shape<A>): Predicate.Refinement<unknown, A> => {
  const checks = Object.entries<(field: unknown) => boolean>(shape)
  return (value): value is A => checks.every(([key, fits]) => fits(field(value, key)))
}

const { isFunction, isNumber, isObject, isString } = Predicate

const isNamed = (name: string) => (constructor: unknown) => field(constructor, "name") === name

/** Only ssh2's AES-GCM classes are known to keep no reference to the buffers that they are given. */
const isGcmCipher = hasShape<Cipher & { constructor: unknown }>({
  constructor: isNamed("AESGCMCipherNative"),
  allocPacket: isFunction
})

const isGcmDecipher = hasShape<Decipher & { constructor: unknown }>({
  constructor: isNamed("AESGCMDecipherNative"),
  _onPayload: isFunction
})

const isChannel = hasShape<Channel>({
  _protocol: hasShape<Channel["_protocol"]>({ channelData: isFunction, channelWindowAdjust: isFunction }),
  _buffer: Array.isArray,
  _requests: isObject,
  _writeReqid: isNumber,
  incoming: hasShape<Channel["incoming"]>({ window: isNumber }),
  outgoing: hasShape<Channel["outgoing"]>({ id: isNumber, packetSize: isNumber, state: isString, window: isNumber })
})

const hasSizes = hasShape<{ _maxReadLen: number; _maxWriteLen: number }>({
  _maxReadLen: isNumber,
  _maxWriteLen: isNumber
})

const hasReplyLength = hasShape<{ _pktLen: number }>({ _pktLen: isNumber })

const cipherOf = (client: Client): unknown => field(field(client, "_protocol"), "_cipher")

const decipherOf = (client: Client): unknown => field(field(client, "_protocol"), "_decipher")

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

/** What a server has said about itself. */
export interface Capabilities {
  /** The most bytes in one read or write. */
  readonly requestSize: number
  readonly posixRename: boolean
  readonly fsync: boolean
  /** OpenSSH serves requests strictly in order. Others may not. */
  readonly inOrder: boolean
}

/** A request of this many bytes fits the 34,000-byte packet that every server must accept. */
const safeRequestSize = 31 * 1024

/** What ssh2 has learnt while it opened the channel. */
export const capabilitiesOf = (sftp: SFTPWrapper): Capabilities => {
  // More than speed depends on the extensions, so their table is found by its content, under whatever name.
  const offers = (extension: string): boolean => Object.values(sftp).some((table) => field(table, extension) === "1")
  const posixRename = offers("posix-rename@openssh.com")
  return {
    requestSize: hasSizes(sftp) ? Math.min(sftp._maxReadLen, sftp._maxWriteLen, 224 * 1024) : safeRequestSize,
    posixRename,
    fsync: offers("fsync@openssh.com"),
    inOrder: field(sftp, "_isOpenSSH") === true && posixRename
  }
}

/** A socket that reads in large pieces into one buffer, and sends a tick's writes in one system call. */
export const fastSocket = (client: Client): Socket => {
  const buffer = Buffer.allocUnsafe(1024 * 1024)
  const callback = (length: number): boolean => {
    // This decipher keeps nothing of its input. Others work in place, and need a copy.
    const canShare = isGcmDecipher(decipherOf(client))
    socket.emit("data", canShare ? buffer.subarray(0, length) : Buffer.from(buffer.subarray(0, length)))
    return true
  }
  const socket = new Socket({ onread: { buffer, callback } }).setNoDelay(true)
  const write = socket.write.bind(socket)
  const writeCorked = (data: Uint8Array): boolean => {
    if (socket.writableCorked === 0) {
      socket.cork()
      process.nextTick(() => socket.uncork())
    }
    const canFree = data.length > large && isGcmCipher(cipherOf(client))
    return canFree ? write(data, (error) => error || free(data)) : write(data)
  }
  // `connect` puts Node's own `write` back, so a subclass cannot override it.
  return socket.prependOnceListener("connect", () => (socket.write = writeCorked))
}

/** Makes the cipher build every full-sized packet in the same buffer. It only reads them, so that is safe. */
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

/** Each set of keys comes with a new cipher and decipher, so call this after every handshake. */
export const tuneCiphers = (client: Client): void => {
  const [cipher, decipher] = [cipherOf(client), decipherOf(client)]
  if (isGcmCipher(cipher)) reusePacketBuffer(cipher)
  if (isGcmDecipher(decipher)) freeReadPackets(decipher)
}

/** Makes ssh2 assemble every large reply in the same buffer. ssh2 copies their data out at once. */
export const reuseReplyBuffer = (sftp: SFTPWrapper): void => {
  if (!hasReplyLength(sftp) || !Object.hasOwn(sftp, "_pkt")) return
  const buffer = Buffer.allocUnsafe(256 * 1024)
  let reply: Buffer | undefined
  Object.defineProperty(sftp, "_pkt", {
    get() {
      const length = sftp._pktLen
      return (reply ??= length > large && length <= buffer.length ? buffer.subarray(0, length) : undefined)
    },
    set(value: Buffer | undefined) {
      reply = value
    }
  })
}

/** The channels on which ssh2 has been seen to record a request in the way that `writeUncopied` does. */
const knownChannels = new WeakMap<SFTPWrapper, Channel>()

/** ssh2's own write, which copies the data. The request that it leaves shows whether the channel is as expected. */
const writeCopied: typeof writeUncopied = (sftp, handle, data, position, done) => {
  sftp.write(handle, data, 0, data.length, position, done)
  if (!knownChannels.has(sftp) && isChannel(sftp) && isFunction(sftp._requests[sftp._writeReqid]?.cb))
    knownChannels.set(sftp, sftp)
}

/** `sftp.write` for at most `requestSize` bytes, without its copy of them. They must not change until `done`. */
export const writeUncopied = (
  sftp: SFTPWrapper,
  handle: Buffer,
  data: Buffer,
  position: number,
  done: (error?: Error | null) => void
): void => {
  const channel = knownChannels.get(sftp)
  if (channel === undefined) return writeCopied(sftp, handle, data, position, done)
  const { _buffer: queue, _protocol, outgoing } = channel
  // Only ssh2 can start a queue, and a small request is better off in one packet.
  const startsQueue = queue.length === 0 && outgoing.window <= 25 + handle.length + data.length
  if (startsQueue || data.length < 2 * outgoing.packetSize || outgoing.state !== "open")
    return writeCopied(sftp, handle, data, position, done)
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

/** ssh2 lets a server send only 2 MiB ahead. This lifts that limit, because the number of reads in flight is bounded. */
export const widenWindow = (sftp: SFTPWrapper): void => {
  if (!isChannel(sftp)) return
  const { _protocol, incoming, outgoing } = sftp
  const extra = 2 ** 30
  if (incoming.window > extra / 2) return
  incoming.window += extra
  _protocol.channelWindowAdjust(outgoing.id, extra)
}

/**
 * Sends the small requests of one tick of the event loop in one SSH packet, since encrypting a packet costs as much as
 * making a request.
 */
export const joinRequests = (sftp: SFTPWrapper): void => {
  if (!isChannel(sftp)) return
  const { _protocol, outgoing } = sftp
  const send = _protocol.channelData.bind(_protocol)
  let [waiting, size] = [new Array<Buffer>(), 0]
  const flush = (): void => {
    if (size > 0 && outgoing.state === "open") send(outgoing.id, Buffer.concat(waiting, size))
    ;[waiting, size] = [[], 0]
  }
  _protocol.channelData = (channel, data) => {
    const isLarge = data.length > large
    if (isLarge || size + data.length > outgoing.packetSize) flush()
    if (isLarge) return send(channel, data)
    if (waiting.push(data) === 1) setImmediate(flush)
    size += data.length
  }
}
