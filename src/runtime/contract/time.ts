import * as Clock from "effect/Clock"
import type * as Effect from "effect/Effect"
import { Engine, type EngineService } from "./service.ts"

/** An engine that follows a clock other than the clock of its process. */
export interface EngineWithTime extends EngineService {
  readonly now: Effect.Effect<number>
}

const hasTime = (engine: EngineService): engine is EngineWithTime => "now" in engine

/** The time to compare an engine's stored times with. The clock of this process may be wrong. */
export const engineTime: Effect.Effect<number, never, Engine> = Engine.use((engine) =>
  hasTime(engine) ? engine.now : Clock.currentTimeMillis
)
