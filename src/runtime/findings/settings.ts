// The findings about an activity's settings, which need no run.
import { formatMillis } from "../../internal/duration.ts"
import { quoted } from "../../internal/text.ts"
import type { RetryPolicy } from "../../policy/policy.ts"
import { resolvePolicy } from "../../policy/resources.ts"
import type { ResolvedTimeouts } from "../../policy/timeouts.ts"
import type { Registry } from "../model/handler.ts"
import { byLikelihood, type Finding } from "./Finding.ts"

/** The settings that the rules look at. */
export interface ActivitySettings {
  readonly timeouts: ResolvedTimeouts
  readonly policy: RetryPolicy
}

/**
 * Finds settings that cancel each other out. `whose` names the activities. With `only`, it finds only the conflicts
 * that involve that timeout.
 */
export const ineffective = (
  whose: string,
  { policy, timeouts }: ActivitySettings,
  only?: "startToClose" | "scheduleToClose"
): Array<Finding> => {
  const { heartbeat = 0, scheduleToClose = Infinity, startToClose = Infinity } = timeouts
  const firstWait = Math.min(policy.delay, policy.maxDelay)
  const findings: Array<Finding> = []
  if (heartbeat >= startToClose && only !== "scheduleToClose") {
    findings.push({
      cause: "INEFFECTIVE_SETTING",
      evidence: `For ${whose}, timeouts.heartbeat (${formatMillis(heartbeat)}) can never fire before timeouts.startToClose (${formatMillis(startToClose)}).`,
      fix: "Lower timeouts.heartbeat, or raise timeouts.startToClose."
    })
  }
  if (policy.maxAttempts > 0 && firstWait >= scheduleToClose && only !== "startToClose") {
    findings.push({
      cause: "INEFFECTIVE_SETTING",
      evidence: `For ${whose}, no retry fits: the policy's delay (${formatMillis(firstWait)}) uses up timeouts.scheduleToClose (${formatMillis(scheduleToClose)}).`,
      fix: "Lower delay, or raise timeouts.scheduleToClose."
    })
  }
  if (policy.maxAttempts > 0 && policy.maxDelay < policy.delay && only === undefined) {
    findings.push({
      cause: "INEFFECTIVE_SETTING",
      evidence: `For ${whose}, the policy's delay (${formatMillis(policy.delay)}) is never used, because maxDelay is ${formatMillis(policy.maxDelay)}.`,
      fix: "Raise maxDelay, or lower delay."
    })
  }
  return findings
}

/** A policy that gives a service no time to recover. */
export const tooFast = (whose: string, { policy }: ActivitySettings): Array<Finding> =>
  policy.maxAttempts === 0 || policy.delay >= 1000
    ? []
    : [
        {
          cause: "RETRIES_TOO_FAST",
          evidence: `For ${whose}, the first retry comes after ${formatMillis(policy.delay)}, and maxDelay is ${formatMillis(policy.maxDelay)}.`,
          fix: "Raise delay to 1000 ms or more, and maxDelay with it, so that a struggling service has time to recover."
        }
      ]

/**
 * The findings about a worker's activities. Activities with the same settings, such as those of one client, share a
 * finding.
 */
export const ofRegistry = (registry: Registry, policies: Parameters<typeof resolvePolicy>[1]): Array<Finding> => {
  const groups = new Map<string, { readonly names: Array<string>; readonly make: (whose: string) => Finding }>()
  for (const [name, { definition }] of registry.activities) {
    const { retry, timeouts } = definition.settings
    // A named policy is looked up where the activity is called, which may be another worker.
    const known = typeof retry !== "string" || policies.has(retry)
    const plan = { timeouts, policy: resolvePolicy(known ? retry : { maxAttempts: 0 }, policies) }
    const rules = (whose: string): Array<Finding> => [...ineffective(whose, plan), ...tooFast(whose, plan)]
    for (const [index, { evidence }] of rules("").entries()) {
      const group = groups.get(evidence) ?? { names: [], make: (whose) => rules(whose)[index]! }
      groups.set(evidence, group)
      group.names.push(name)
    }
  }
  return byLikelihood(Array.from(groups.values(), ({ make, names }) => make(quoted(names, 3))))
}
