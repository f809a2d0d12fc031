// Checked by tsc, and never run. A mistake in an option does not compile, while a value that may be right does.
import { Config, Effect, type FileSystem, Option } from "effect"
import { Activity, RestClient, Schedules, Sftp, Watches, type Worker, Workflow } from "effect-pulse"
import * as NodeSftp from "effect-pulse/NodeSftp"
import * as S3 from "effect-pulse/S3"
import { expectTypeOf } from "vitest"

const [Mail, Flow] = [Activity.make("Mail"), Workflow.make("Flow")]
const [Bank, Drop, Shop] = [Sftp.make("bank"), S3.make("drop"), RestClient.make("shop")]
const inbox = { path: "/out", ready: { stableFor: 0 }, workflow: Flow, payload: () => {} }

// A priority is from 1 to 5, or any `number`.
declare const computed: number
declare const branded: number & { readonly brand: "Priority" }
declare enum Urgency {
  High = 1
}
const builtElsewhere = { priority: 2 }
Mail.start(undefined, { priority: 1 })
Mail.start(undefined, { priority: computed > 0 ? 5 : undefined })
Mail.execute(undefined, { priority: computed })
Mail.execute(undefined, { priority: computed > 0 ? branded : Urgency.High })
Flow.start(undefined, builtElsewhere)
Effect.flatMap(Config.all({ priority: Config.Int("PRIORITY") }), (options) => Flow.start(undefined, options))
export const withPriority = <N extends number>(priority: N) => Flow.start(undefined, { priority })
export const oneLater = ({ priority = 3 }: Workflow.StartOptions) => Flow.start(undefined, { priority: priority + 1 })
// @ts-expect-error
Mail.start(undefined, { priority: 9 })
// @ts-expect-error
Activity.make("Mail", { priority: 0 })
// @ts-expect-error
Workflow.make("Flow", { priority: 2.5 })
// @ts-expect-error
Flow.startMany([{ priority: -1 }])
// @ts-expect-error
Shop.get("/", { priority: 9 })
// @ts-expect-error
Drop.stat({ path: "a", priority: 9 })
// @ts-expect-error
Bank.watch("inbox", { ...inbox, priority: 9 })
// @ts-expect-error
Schedules.make("nightly", { cron: "@daily", workflow: Flow, payload: () => {}, priority: 9 })

// A login names its `hostKey`, which may be optional or `undefined`.
const login = { host: "bank.example", username: "acme" }
const hostKey = { fingerprint: "SHA256:a" }
const configuredKey = Config.map(Config.option(Config.all({ key: Config.String("KEY") })), Option.getOrUndefined)
NodeSftp.implement(Bank, { ...login, hostKey, via: { ...login, hostKey } })
NodeSftp.implement(Bank, { ...login, hostKey: undefined })
NodeSftp.implement(Bank, Config.all({ host: Config.String("A"), username: Config.String("B"), hostKey: configuredKey }))
declare const own: { readonly host: string; readonly username: string; readonly hostKey?: NodeSftp.HostKey }
declare const untyped: ReturnType<typeof JSON.parse>
const shared: NodeSftp.Options = login
NodeSftp.implement(Bank, own)
NodeSftp.implement(Bank, untyped)
NodeSftp.implement(Bank, { ...shared, hostKey, via: own })
NodeSftp.implement(Bank, { ...login, ...(computed > 0 && { hostKey }) })
NodeSftp.implement(Bank, {
  ...login,
  hostKey: { dangerouslyTrustAnyServer: true },
  onProgress: ({ bytes }) => Effect.log(bytes)
})
NodeSftp.implement(Bank, (tenant) => ({ ...login, username: tenant, hostKey: { dangerouslyTrustAnyServer: true } }))
NodeSftp.implement(Bank, (tenant) => Effect.succeed({ ...own, username: tenant }))
NodeSftp.implement(Bank, Effect.succeed({ ...login, hostKey: { dangerouslyTrustAnyServer: true } }))
NodeSftp.implement(Bank, (tenant) => (tenant ? Effect.succeed(own) : Effect.fail("unknown tenant")))
NodeSftp.implement(Bank, () => Effect.fail("no tenants"))
NodeSftp.implement<Config.ConfigError>(Bank, Config.succeed(own))
own satisfies Parameters<typeof NodeSftp.implement>[1]
export const withLogin = <Given extends NodeSftp.Options>(given: Given) => NodeSftp.implement(Bank, given)
export const withSource = <E, R>(
  source: NodeSftp.OptionsSource<NodeSftp.Options, E, R>
): Worker.Handler<E | Sftp.SftpError, R | FileSystem.FileSystem> => NodeSftp.implement(Bank, source)
declare const fromVault: Effect.Effect<typeof own, "locked", "Vault">
expectTypeOf(NodeSftp.implement(Bank, fromVault)).toEqualTypeOf<
  Worker.Handler<"locked" | Sftp.SftpError, "Vault" | FileSystem.FileSystem>
>()
expectTypeOf(NodeSftp.implement(Bank, (tenant) => Effect.tap(fromVault, Effect.log(tenant)))).toEqualTypeOf<
  Worker.Handler<Sftp.SftpError, "Vault" | FileSystem.FileSystem>
>()
// @ts-expect-error A misspelt option is still refused.
NodeSftp.implement(Bank, { ...login, hostKey, pasword: "a" })
// @ts-expect-error
NodeSftp.implement(Bank, login)
// @ts-expect-error
NodeSftp.implement(Bank, Config.all({ host: Config.String("A"), username: Config.String("B") }))
// @ts-expect-error
NodeSftp.implement(Bank, (tenant) => ({ ...login, username: tenant }))
// @ts-expect-error The jump host has none.
NodeSftp.implement(Bank, { ...login, hostKey, via: login })

// A watch's signs of a complete file may come from settings in which each is optional.
declare const ready: { readonly stableFor?: number; readonly marker?: string }
Bank.watch("inbox", { ...inbox, ready })
Watches.create("inbox", { client: Bank, path: "/out", workflow: Flow, ready })

// A listing takes the options of any call, and bounds its entries too.
declare const ofAnyCall: Activity.CallOptions
Bank.list({ ...ofAnyCall, path: "/" })
Bank.list({ path: "/", limit: 10 })
Drop.list({ path: "/", limit: { concurrency: 2, entries: 10 } })
