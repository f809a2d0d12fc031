export * as TestEngine from "./TestEngine.ts"
export * as TestRest from "./TestRest.ts"
export * as TestS3 from "./TestS3.ts"
export * as TestSftp from "./TestSftp.ts"
