// The caller's side of `for(tenant)`. Only the tenant's key goes into a call, and `endpoints.ts` looks the rest up.
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { nameProblem } from "../internal/checks.ts"
import type { WithCleanup } from "../runtime/model/activity.ts"
import type { CallOptions } from "../runtime/model/definition.ts"

const Tenant = Schema.String.check(
  Schema.makeFilter((key) => nameProblem(key) === undefined || `A tenant's key ${nameProblem(key)}`)
)

/** The field that every payload of a client has. */
export const tenantField = { tenant: Schema.optionalKey(Tenant) }

type AnyActivity = WithCleanup<object, unknown, unknown>

/**
 * A client's activities, with a tenant in every call. The tenant is also the key of a limit that has no key of its own.
 */
export const forTenant = <Activities extends object>(
  activities: Activities,
  tenant: string,
  defaults: CallOptions | undefined
): Activities => {
  const keyed = (options: CallOptions | undefined): CallOptions | undefined => {
    const has = (field: "concurrency" | "ratePerSecond" | "key"): boolean =>
      (options?.limit?.[field] ?? defaults?.limit?.[field]) !== undefined
    return (has("concurrency") || has("ratePerSecond")) && !has("key")
      ? { ...options, limit: { ...options?.limit, key: tenant } }
      : options
  }
  return Record.map(activities as Record<string, AnyActivity>, (activity): AnyActivity => ({
    ...activity,
    execute: (payload, options, cleanup) => activity.execute({ ...payload, tenant }, keyed(options), cleanup)
  })) as Activities
}
