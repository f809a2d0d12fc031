// Two S3 servers that we did not write. Every port is on loopback, and the SDK always gets an endpoint and a key.
import * as Sdk from "@aws-sdk/client-s3"
import { spawn } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:net"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { provide } from "../../scripts/tools.js"

process.env.AWS_EC2_METADATA_DISABLED = "true"

/** Different ports that the system has picked. */
const freePorts = async (count) => {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"))
  await Promise.all(servers.map((server) => once(server, "listening")))
  const ports = servers.map((server) => server.address().port)
  await Promise.all(servers.map((server) => once(server.close(), "close")))
  return ports
}

export const rclone = {
  name: "rclone",
  command: (folder, [port], { accessKeyId, secretAccessKey }) => [
    ...["rclone", "serve", "s3", join(folder, "data"), "--addr", `127.0.0.1:${port}`],
    ...["--auth-key", `${accessKeyId},${secretAccessKey}`],
    ...["--config", join(folder, "config"), "--cache-dir", join(folder, "cache")]
  ]
}

export const seaweedfs = {
  name: "seaweedfs",
  command(folder, ports, { accessKeyId: accessKey, secretAccessKey: secretKey }) {
    const identity = { name: "pulse", credentials: [{ accessKey, secretKey }], actions: ["Admin"] }
    writeFileSync(join(folder, "s3.json"), JSON.stringify({ identities: [identity] }))
    const listeners = ["s3", "master", "volume", "filer"].flatMap((part) => [`${part}.port`, `${part}.port.grpc`])
    return [
      ...["weed", "-logtostderr", "server", `-dir=${join(folder, "data")}`, "-ip=127.0.0.1", "-ip.bind=127.0.0.1"],
      ...listeners.map((flag, index) => `-${flag}=${ports[index]}`),
      ...["-s3", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-s3.iam=false", `-s3.config=${folder}/s3.json`],
      ...[`-s3.localSocket=${folder}/s3.sock`, `-filer.localSocket=${folder}/filer.sock`],
      ...[
        "-master.telemetry=false",
        "-master.peers=none",
        "-master.electionTimeout=100ms",
        "-master.heartbeatInterval=20ms",
        "-master.volumeSizeLimitMB=1024",
        "-volume.max=100"
      ]
    ]
  }
}

/** Starts a server with the bucket "drop". `sdk` is a client of its own, to see what is there. */
export const startS3 = async ({ command, name }) => {
  provide([name], resolve(import.meta.dirname, "../../.tools"))
  const folder = mkdtempSync(join(tmpdir(), "pulse-s3-"))
  mkdirSync(join(folder, "data"))
  const ports = await freePorts(8)
  const credentials = { accessKeyId: `key${randomUUID().slice(0, 8)}`, secretAccessKey: randomUUID() }
  const options = { bucket: "drop", endpoint: `http://127.0.0.1:${ports[0]}`, credentials }
  const settings = {
    region: "us-east-1",
    forcePathStyle: true,
    endpoint: options.endpoint,
    credentials: { ...credentials }
  }
  const sdk = new Sdk.S3({ ...settings, maxAttempts: 1, requestChecksumCalculation: "WHEN_REQUIRED" })
  const [program, ...args] = command(folder, ports, credentials)
  let server, exited
  const start = async () => {
    server = spawn(program, args, { cwd: folder, stdio: ["ignore", "ignore", "pipe"] })
    exited = once(server, "exit")
    let log = ""
    server.stderr.on("data", (data) => (log = (log + data).slice(-4000)))
    const isReady = () =>
      sdk.createBucket({ Bucket: "drop" }).then(
        () => true,
        ({ name }) => name.startsWith("BucketAlready")
      )
    for (let tries = 0; !(await isReady()); tries++) {
      if (server.exitCode !== null || tries > 500)
        throw (server.kill("SIGKILL"), new Error(`${program} did not start: ${log}`))
      await sleep(100)
    }
  }
  const kill = () => (server.kill("SIGKILL"), exited)
  await start()
  return {
    options,
    port: ports[0],
    sdk,
    settings,
    restart: () => kill().then(start),
    async stop() {
      sdk.destroy()
      await kill()
      rmSync(folder, { recursive: true, force: true })
    }
  }
}
