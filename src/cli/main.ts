import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { runCommand } from "./command.ts"

NodeRuntime.runMain(runCommand)
