#!/usr/bin/env node
// Keep this runnable on any Node: an old one fails on the command's own modules with a message that helps nobody.
const [major, minor] = process.versions.node.split(".").map(Number)
if (major > 22 || (major === 22 && minor >= 19)) {
  process.getBuiltinModule("node:module").enableCompileCache()
  import("../dist/cli/main.js")
} else {
  console.error(`pulse needs Node.js 22.19 or newer, and this is ${process.versions.node}.`)
  process.exitCode = 2
}
