import * as Effect from "effect/Effect"
import * as References from "effect/References"
import * as Tracer from "effect/Tracer"
import type { Trace } from "../decider/history.ts"

/** Starts a run in a span that all its later spans descend from. With no exporter there is no span, and nothing to store. */
export const traced = <A, E, R>(
  { id, workflow }: { readonly id: string | undefined; readonly workflow: string },
  start: (trace: Trace | undefined) => Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) =>
    fiber.getRef(Tracer.Tracer) === Tracer.nativeTracer || !fiber.getRef(References.TracerEnabled)
      ? start(undefined)
      : Effect.useSpan(
          workflow,
          { kind: "producer", attributes: id === undefined ? {} : { "pulse.run": id } },
          ({ sampled, spanId, traceId }) => start({ traceId, spanId, sampled })
        )
  )
