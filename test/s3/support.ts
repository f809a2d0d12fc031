import { createServer, request as forward } from "node:http"
import { buffer } from "node:stream/consumers"
import * as NodeS3 from "effect-pulse/NodeS3"
import * as S3 from "effect-pulse/S3"
import { withHandlers } from "../support/clients.ts"
import { listen } from "../support/sockets.ts"
import { exactly } from "../support/world.ts"

process.env.AWS_EC2_METADATA_DISABLED = "true"

export const MiB = 1024 * 1024
export const Drop = S3.make("drop", { retry: exactly(0) })
export const withDrop = (options, effect) => withHandlers([NodeS3.implement(Drop, options)], effect)

export const kindOf = ({ method, url }) => {
  const query = new URLSearchParams(url.split("?")[1])
  if (query.has("partNumber")) return `part ${query.get("partNumber")}`
  if (query.has("uploadId")) return { POST: "complete", DELETE: "abort", GET: "listParts" }[method]
  return query.has("uploads") ? "begin" : query.has("list-type") ? "list" : method
}

/**
 * A proxy to a loopback port, which records the kind of each request. `fault(kind, count, pass)` may return "cut", or
 * `[status, code]` for an S3 error. `pass` has the server carry the request out first.
 */
export const intercepting = async (target, fault = () => undefined) => {
  const kinds = []
  const server = createServer(async (request, response) => {
    const { headers, method, url: path } = request
    const body = await buffer(request).catch(() => undefined)
    if (body === undefined) return
    const kind = kindOf(request)
    kinds.push(kind)
    let passed
    const pass = () =>
      (passed ??= new Promise((resolve) =>
        forward({ host: "127.0.0.1", port: target, method, path, headers, agent: false }, async (reply) =>
          resolve([reply, await buffer(reply).catch(() => "")])
        )
          .on("error", () => resolve([]))
          .end(body)
      ))
    const outcome = await fault(kind, kinds.filter((each) => each === kind).length, pass, request)
    if (Array.isArray(outcome))
      return response
        .writeHead(outcome[0])
        .end(`<Error><Code>${outcome[1]}</Code><Message>${outcome[2] ?? "No"}</Message></Error>`)
    const [reply, content] = outcome === "cut" ? [] : await pass()
    if (reply === undefined) return request.socket.destroy()
    response.writeHead(reply.statusCode, reply.headers).end(content)
  })
  const { port } = await listen(server)
  return { endpoint: `http://127.0.0.1:${port}`, kinds, count: (kind) => kinds.filter((each) => each === kind).length }
}

/** What a test sees of a server, through the SDK alone. */
export const inspecting = ({ sdk }) => ({
  put: (Key, Body) => sdk.putObject({ Bucket: "drop", Key, Body }),
  take: (Key) => sdk.deleteObject({ Bucket: "drop", Key }),
  get: (Key) =>
    sdk.getObject({ Bucket: "drop", Key }).then(
      ({ Body }) => buffer(Body),
      (error) => (error.name === "NoSuchKey" ? undefined : Promise.reject(error))
    ),
  uploads: (key) =>
    sdk.listMultipartUploads({ Bucket: "drop" }).then(
      ({ Uploads = [] }) => Uploads.filter(({ Key }) => Key === key).map(({ UploadId }) => UploadId),
      (error) => (error.name === "NoSuchUpload" ? [] : Promise.reject(error))
    )
})
