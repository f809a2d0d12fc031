// The compiler refuses a login only if it is certain to have no `hostKey`, so a type in which that option is optional
// passes. If its value is missing at run time, `hostKeys.ts` refuses the server before any login is tried.
import type * as Effect from "effect/Effect"
import type { Inferring, Refusing } from "../../../internal/types.ts"

/** The login that is given directly, by an Effect or by a function of the tenant. */
type LoginOf<Given> = Given extends (tenant: string) => infer Source ? Yielded<Source> : Yielded<Given>

type Yielded<Source> = Source extends Effect.Effect<infer Login, unknown, unknown> ? Login : Source

/** The mistake of a login, or of a jump host that it is certain to have. */
type MistakeOf<Login> = Login extends { readonly host: string }
  ? "hostKey" extends keyof Login
    ? Login extends { readonly via: infer Via }
      ? MistakeOf<Via>
      : never
    : "give a hostKey, or hostKey: undefined to be shown the server's fingerprint"
  : never

/** A `Source` of options, as `Given`. It does not compile if the login or its jump host has no `hostKey`. */
export type CheckedLogin<Source, Given> = Inferring<Given, Source> & Refusing<MistakeOf<LoginOf<Given>>>
