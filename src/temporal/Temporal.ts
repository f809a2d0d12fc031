/** An engine on a Temporal cluster. It needs the packages `@temporalio/activity`, `client`, `common`, `worker` and `workflow`. */
import type { TLSConfig } from "@temporalio/client"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { toCipher } from "../encryption/cipher.ts"
import { type Encryption, makeKeyring } from "../encryption/Keyring.ts"
import { checkOptionNames, type OptionNames } from "../internal/options.ts"
import { actionLogInMemory } from "../runtime/contract/actionLog.ts"
import { failedStatuses, toFailingActivities, toFailingWorkflows } from "../runtime/contract/failures.ts"
import { encrypts } from "../runtime/contract/requests.ts"
import { layerOfEngine } from "../runtime/contract/readOnly.ts"
import type { Engine, EngineService } from "../runtime/contract/service.ts"
import { toWorkerSettings } from "../runtime/contract/workerOptions.ts"
import { type Configured, configured, type ErrorOf, type Handlers, type ServicesOf } from "../runtime/model/handler.ts"
import { StoreError } from "../runtime/model/WorkflowError.ts"
import * as Worker from "../runtime/serving/Worker.ts"
import { makeApiKey } from "./connection/apiKey.ts"
import { makeClient } from "./client/client.ts"
import { keepingWatchMemory } from "./client/watchMemory.ts"
import { publications } from "./operating/definitions.ts"
import { refusingPlainText } from "./operating/keyless.ts"
import { makeEntryReader } from "./client/entries.ts"
import { exportHistory } from "./client/exportHistory.ts"
import { hooksOn } from "./operating/hooks.ts"
import { outboxesOn } from "./operating/outboxes.ts"
import { firstsAheadOfChildren } from "./reading/firstRuns.ts"
import { heldLines } from "./reading/heldLines.ts"
import { makeInspector } from "./reading/inspect.ts"
import { keysOn } from "./operating/keys.ts"
import { connect, type Link, probe, WorkflowBundle } from "./connection/link.ts"
import { count, failureCounts, list, namesInUse } from "./reading/list.ts"
import { awaitListings } from "./reading/listingLag.ts"
import { openFollowUps } from "./client/openFollowUps.ts"
import { pause, unpause } from "./gates/pauses.ts"
import { makeResumer } from "./client/resume.ts"
import { describeTaskList, taskListNames } from "./reading/taskLists.ts"
import { CheckedModule, loadWorkflows } from "./worker/workflowsModule.ts"

export type { Encryption, EncryptionKey } from "../encryption/Keyring.ts"

/** The keys of a namespace, and what to do with them. */
export interface NamespaceEncryption extends Encryption {
  /**
   * - `"on"`, the default, has a worker mark its task list as encrypted. Within seconds, processes without keys refuse to
   *   store values for that list, and to serve it.
   * - `"off"` has a worker remove that mark, and writes plain text. The keys still decrypt what is stored.
   */
  readonly mode?: "on" | "off" | undefined
}

/** Where the cluster is. */
export interface Options {
  /** `"localhost:7233"` if left out. */
  readonly address?: string | undefined
  /** `"default"` if left out. It must exist. */
  readonly namespace?: string | undefined
  /** `true`, or the certificates for a private authority or for mutual TLS. On by default if there is an `apiKey`. */
  readonly tls?: boolean | TLSConfig | undefined
  /**
   * Keeps values out of the cluster in plain text, as a payload codec. What was stored without it still reads.
   *
   * An encrypted payload has the encoding `binary/encrypted` and the metadata `encryption-key-id` and `plain-encoding`.
   * Its data is a 12-byte nonce, the ciphertext and a 16-byte tag, with the plain encoding as associated data. A worker
   * that lacks a run's key parks the run.
   */
  readonly encryption?: NamespaceEncryption | undefined
  /**
   * Lets a worker serve a definition whose `retention` is shorter than the namespace's. Its runs then stay, and their
   * ids stay taken, for the namespace's retention.
   */
  readonly keepRunsLonger?: boolean | undefined
  /**
   * A key, or an Effect that gives the current key. The Effect runs every 5 seconds, and whenever a call is denied.
   *
   * If the Effect fails, the last key stays in use. Keep the old key valid for some seconds more, because a worker
   * whose report is denied loses that attempt. A worker that is denied for a minute shows in `Engine.health`, and
   * starts again once it is let in.
   */
  readonly apiKey?:
    | Redacted.Redacted<string>
    | string
    | Effect.Effect<Redacted.Redacted<string> | string, unknown>
    | undefined
}

const optionNames: OptionNames<Options> = {
  address: true,
  namespace: true,
  tls: true,
  encryption: true,
  keepRunsLonger: true,
  apiKey: true
}

const engineOn = (link: Link, { keepRunsLonger = false }: Options): EngineService => ({
  ...makeClient(link),
  ...makeInspector(link),
  ...makeEntryReader(link),
  ...makeResumer(link),
  exportHistory: (id) => exportHistory(link, id),
  list: (options) => list(link, options),
  count: (options) => count(link, options),
  awaitListings: awaitListings(link),
  openFollowUps: openFollowUps(link),
  workflows: namesInUse(link, "workflow"),
  failures: Effect.map(failureCounts(link), toFailingActivities),
  ownFailures: Effect.map(failureCounts(link, failedStatuses), toFailingWorkflows),
  heldLines: heldLines(link),
  firstsAheadOfChildren: firstsAheadOfChildren(link),
  hooks: hooksOn(link),
  changesAtOnce: 50,
  cipher: toCipher(link.keyring),
  keys: keysOn(link),
  outboxes: outboxesOn(link),
  actionLog: actionLogInMemory(),
  purge: () =>
    new StoreError({ message: "Runs cannot be purged on Temporal. The namespace's retention removes them." }),
  pause: (target) => pause(link, target),
  unpause: (target) => unpause(link, target),
  tallies: undefined,
  labelsNeedSetup: true,
  inbox: () => Effect.succeed([]),
  taskLists: taskListNames(link),
  describeTaskList: (name) => describeTaskList(link, name),
  health: Effect.map(
    Effect.match(probe(link, 2000), { onSuccess: () => [], onFailure: ({ message }) => [message] }),
    (own) => ({
      healthy: own.length + link.problems.size === 0,
      problems: [...link.problems, ...own]
    })
  ),
  publications: publications(link),
  // Imported on demand, so that a process which is only a client does not load the worker's native code.
  check: (deploy) =>
    Stream.unwrap(
      Effect.flatMap(
        Effect.promise(() => import("./worker/check.ts")),
        (module) => module.check(link, deploy)
      )
    ),
  serve: (settings, registry, beforeWork = Effect.void) =>
    Effect.flatMap(
      Effect.promise(() => import("./worker/serve.ts")),
      ({ serve }) => serve(link, { ...settings, keepRunsLonger }, registry, beforeWork)
    )
})

/**
 * An engine on Temporal. Its options may come from an Effect, such as a `Config`.
 *
 * It fails with the cause if it cannot reach the namespace within 10 seconds. A call fails if it has no reply within a
 * minute, except that a wait for a result or an answer outlasts outages and follows resets.
 *
 * Temporal's own tools can act on a run. Its first argument is the payload, and a signal has its own name. A run
 * answers Temporal's updates too, where the update id `UPDATE/KEY` gives the key. A state of up to 1 KiB is in the memo
 * `pulse/state/NAME`, and the last failure in `pulse/failure`. An attempt that waits for a limit shows as the failure
 * `pulse/held` and the activity `pulse/turn`, and costs no retry.
 *
 * @example
 * ```ts
 * import * as Temporal from "effect-pulse/Temporal"
 *
 * const EngineLayer = Temporal.layer({ address: "localhost:7233", namespace: "orders" })
 * ```
 */
export const layer = <E = never, R = never>(
  options: Configured<Options, E, R> = {}
): Layer.Layer<Engine, NoInfer<E> | StoreError, NoInfer<R>> =>
  layerOfEngine(
    Effect.gen(function* () {
      const given = yield* configured(options)
      checkOptionNames("Temporal.layer", given, optionNames)
      const { address = "localhost:7233", apiKey, encryption, namespace = "default", tls } = given
      checkOptionNames("encryption", encryption, { keys: true, mode: true })
      const { mode = "on" } = encryption ?? {}
      if (mode !== "on" && mode !== "off")
        return yield* new StoreError({ message: 'On Temporal, encryption.mode must be "on" or "off".' })
      const keyring = yield* makeKeyring(encryption, mode === "on")
      const key = apiKey === undefined ? undefined : yield* makeApiKey(apiKey)
      const link = yield* connect({ address, tls: tls ?? key !== undefined, apiKey: key }, namespace, keyring)
      const engine = engineOn(link, given)
      return keepingWatchMemory(keyring.isEmpty ? refusingPlainText(link, engine) : engine)
    })
  )

/** A worker's options, with the module of its workflows. */
export interface WorkerOptions<H extends Handlers> extends Worker.Options<H> {
  /**
   * The file that exports the workflow handlers and schedules, on their own or in arrays. It is bundled for Temporal's
   * sandbox, so it must import nothing that needs Node. These handlers need not be among `handlers` as well.
   *
   * Bundling takes a few seconds when the worker starts. The sandbox has no `Buffer`, `process`, `crypto` or
   * `structuredClone`.
   */
  readonly workflows: URL | string
}

/**
 * `Worker.layer` for a worker that runs workflows on Temporal. A worker with only activities can use `Worker.layer`.
 *
 * The lease is the heartbeat timeout of Temporal's activities. Your own timeouts are enforced in the worker, and are
 * never late. A heartbeat with `{ flush: true }` costs up to two actions. An attempt adds six events to its run's
 * history, and a request eight. Steps beyond 2,000 open ones wait until there is room.
 *
 * Jobs need no `workflows` module, and run on the task queue `LIST/pulse-jobs`. An attempt whose worker dies while it
 * asks for its share of a limit counts as lost.
 *
 * @example
 * ```ts
 * import { Effect, Layer } from "effect"
 * import { Activity } from "effect-pulse"
 * import * as Temporal from "effect-pulse/Temporal"
 *
 * const Main = Temporal.layerWorker({
 *   workflows: new URL("./workflows.ts", import.meta.url),
 *   handlers: [Activity.make("Greet").implement(() => Effect.log("Hello"))]
 * }).pipe(Layer.provide(Temporal.layer()))
 * ```
 */
export const layerWorker = <const H extends Handlers>(
  options: WorkerOptions<H>
): Layer.Layer<never, ErrorOf<H> | StoreError, Engine | ServicesOf<H>> => {
  const { lease } = toWorkerSettings(options)
  const { workflows, ...ofWorker } = options
  return Layer.unwrap(
    Effect.gen(function* () {
      const own = yield* loadWorkflows(workflows)
      const { bundle, bundleSettings } = yield* Effect.promise(() => import("./worker/bundle.ts"))
      const code = yield* bundle(own.path, yield* bundleSettings(lease, encrypts(yield* Effect.context<never>())))
      const handlers = own.besides(options.handlers)
      return Layer.provide(
        Worker.layer({ ...ofWorker, handlers }),
        Layer.succeed(WorkflowBundle, { code: code.code, workflows: own.workflows })
      )
    })
  )
}

/** Which runs to check, with the module of their workflows. */
export interface CheckOptions extends Worker.CheckOptions, Pick<WorkerOptions<Handlers>, "workflows"> {}

/** `Worker.check` for a worker that runs workflows on Temporal. A worker with only activities can use `Worker.check`. */
export const check = <const H extends Handlers>(
  handlers: H,
  { workflows, ...options }: CheckOptions
): Effect.Effect<Worker.CheckResult, ErrorOf<H> | StoreError, Exclude<Engine | ServicesOf<H>, Scope.Scope>> =>
  Effect.flatMap(loadWorkflows(workflows), (own) =>
    Effect.provideService(Worker.check(own.besides(handlers), options), CheckedModule, own)
  )
