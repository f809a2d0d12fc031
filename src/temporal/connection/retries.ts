// Decides when gRPC sends a request again. A repeated request keeps its id, so Temporal carries it out only once.
import { type ConnectionOptions, defaultGrpcRetryOptions, makeGrpcRetryInterceptor } from "@temporalio/client"
import { isPollerLimit, isTlsMistake, Status } from "./failures.ts"

type Interceptor = NonNullable<ConnectionOptions["interceptors"]>[number]
type Call = ReturnType<Interceptor>

/**
 * The timeout in milliseconds of a request that has no deadline of its own. The server answers a long poll well before
 * that.
 */
const requestTimeout = 60_000

/** Milliseconds that a retry must have before its deadline. */
const timeToAnswer = 500

const standard = defaultGrpcRetryOptions()

/**
 * Temporal does not recognise the repeat of these requests. A second reset terminates the run that the first has made, and
 * a second signal with a start makes another run if the first run has ended.
 */
const unrepeatable = ["ResetWorkflowExecution", "SignalWithStartWorkflowExecution"]

/** Stands in for a retry that falls due after its connection has closed. gRPC would throw from a timer. */
const unsent = { start() {}, sendMessage() {}, halfClose() {} } as unknown as Call

/**
 * Temporal's own retries, except that they stop short of the deadline. A retry after it would fail with "Deadline
 * exceeded", and hide the cause.
 */
export const retries =
  (connection: { readonly isClosed: () => boolean; readonly onRetry: () => void }): Interceptor =>
  (options, nextCall) => {
    const deadline = Number(options.deadline ?? Date.now() + requestTimeout)
    const timeLeft = (): number => deadline - timeToAnswer - Date.now()
    const method = options.method_definition.path.split("/").at(-1)!
    return makeGrpcRetryInterceptor({
      retryableDecider: (attempt, status) =>
        timeLeft() > 0 &&
        (!unrepeatable.includes(method) || status.code === Status.resourceExhausted) &&
        !(method === "GetWorkflowExecutionHistory" && isPollerLimit(status.details)) &&
        !isTlsMistake(status.details) &&
        standard.retryableDecider(attempt, status),
      delayFunction: (attempt, status) => {
        connection.onRetry()
        return Math.max(0, Math.min(standard.delayFunction(attempt, status), timeLeft()))
      }
    })({ ...options, deadline }, (next) => (connection.isClosed() ? unsent : nextCall(next)))
  }
