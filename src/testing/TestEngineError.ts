import * as Data from "effect/Data"

/** The test would never end, or code does not match a history. The message says why. */
export class TestEngineError extends Data.TaggedError("TestEngineError")<{ readonly message: string }> {}
