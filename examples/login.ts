// What the scripts for your own servers share: an sftp:// argument, credentials from the environment, and errors.
import { readFileSync } from "node:fs"
import type * as NodeSftp from "effect-pulse/NodeSftp"

const environment = `Log in with one of SFTP_KEY_FILE (and SFTP_PASSPHRASE), SFTP_PASSWORD or SSH_AUTH_SOCK.
The host key is checked against SFTP_FINGERPRINT if that is set, and otherwise against ~/.ssh/known_hosts.`

export const exitWith = (message: string): never => {
  console.error(message)
  process.exit(1)
}

/** Reads `sftp://user@host:port/path`, or prints the usage and exits. */
export const fromSftpUrl = (text: string | undefined, usage: string): { path: string; login: NodeSftp.Options } => {
  const url = URL.parse(text ?? "")
  if (url?.protocol !== "sftp:" || url.username === "" || url.password !== "")
    return exitWith(`${usage}\n\n${environment}`)
  const { SFTP_FINGERPRINT, SFTP_KEY_FILE, SFTP_PASSPHRASE, SFTP_PASSWORD, SSH_AUTH_SOCK } = process.env
  return {
    path: decodeURIComponent(url.pathname).replace(/^\/~\//, "") || ".",
    login: {
      host: url.hostname.replace(/^\[|\]$/g, ""),
      port: Number(url.port || 22),
      username: decodeURIComponent(url.username),
      privateKey: SFTP_KEY_FILE && readFileSync(SFTP_KEY_FILE, "utf8"),
      passphrase: SFTP_PASSPHRASE,
      password: SFTP_PASSWORD,
      agent: SSH_AUTH_SOCK,
      hostKey: SFTP_FINGERPRINT ? { fingerprint: SFTP_FINGERPRINT } : { knownHosts: "~/.ssh/known_hosts" }
    }
  }
}
