// The ways to a server that are not direct: a proxy, and a jump host.
import { field } from "../../../internal/errors.ts"
import { messageOf } from "../../../internal/text.ts"
import { type Proxy, type ProxyError, tunnel } from "../../proxy.ts"
import { beforeLogin } from "./errors.ts"
import type { Dial, Link } from "./handshake.ts"

/** SSH's reason for a channel that the server's settings forbid. */
const prohibited = 1

/** Reaches a server through a proxy. */
export const throughProxy =
  (proxy: Proxy): Dial =>
  (host, port, signal) =>
    tunnel(proxy, host, port, signal).catch(({ category, code, message }: ProxyError) =>
      Promise.reject(beforeLogin(category, code, message))
    )

/** Reaches a server through a jump host, which resolves its name. */
export const throughJumpHost =
  (jump: Link, address: string): Dial =>
  (host, port) =>
    new Promise((resolve, reject) => {
      const fail = (error: unknown): void => {
        const message = `The jump host ${address} gave no connection to ${host}:${port}: ${messageOf(error)}`
        reject(
          field(error, "reason") === prohibited
            ? beforeLogin("AUTHENTICATION", "JUMP_REFUSED", `${message}. It must allow TCP forwarding to there.`)
            : beforeLogin("NETWORK", "JUMP_FAILED", message)
        )
      }
      jump.onLoss(fail)
      jump.client.forwardOut("127.0.0.1", 0, host, port, (error, channel) => {
        if (error) return fail(error)
        jump.onLoss((cause) =>
          channel.emit("error", new Error(`The jump host ${address} was lost: ${messageOf(cause)}`))
        )
        resolve(channel.on("error", () => {}))
      })
    })

/** Wraps a link so that closing it also closes the link to its jump host. */
export const behind = (jump: Link, link: Link): Link => ({
  ...link,
  end(gracefully) {
    link.end(gracefully)
    jump.end(gracefully)
  }
})
