import { seaweedfs, startS3 } from "./test/s3/servers.ts"
const s = await startS3(seaweedfs)
try {
  const at = { Bucket: "drop", Key: "d/x" }
  let t = Date.now()
  const l = (n) => {
    console.log(n, Date.now() - t)
    t = Date.now()
  }
  await s.sdk.headObject(at).catch(() => {})
  l("head")
  const { UploadId } = await s.sdk.createMultipartUpload(at)
  l("create")
  const { ETag } = await s.sdk.uploadPart({ ...at, UploadId, PartNumber: 1, Body: Buffer.from("abc") })
  l("part")
  await s.sdk.completeMultipartUpload({ ...at, UploadId, MultipartUpload: { Parts: [{ ETag, PartNumber: 1 }] } })
  l("complete")
  {
    const at = { Bucket: "drop", Key: "e" }
    const { UploadId } = await s.sdk.createMultipartUpload(at)
    const { ETag } = await s.sdk.uploadPart({ ...at, UploadId, PartNumber: 1, Body: Buffer.alloc(0) })
    l("empty part")
    await s.sdk
      .completeMultipartUpload({ ...at, UploadId, MultipartUpload: { Parts: [{ ETag, PartNumber: 1 }] } })
      .catch((e) => console.log(e.name))
    l("complete")
  }
} finally {
  await s.stop()
}
