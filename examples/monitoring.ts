// npm run example -- monitoring [PORT]: a worker under load that serves Prometheus text and a readiness probe. With
// OTEL_EXPORTER_OTLP_ENDPOINT set, it also exports its traces, metrics and logs there.
import { createServer } from "node:http"
import { NodeHttpServer, NodeRuntime } from "@effect/platform-node"
import { Effect, Layer } from "effect"
import { Diagnosis, Engine, Worker } from "effect-pulse"
import { FetchHttpClient, HttpRouter, HttpServerResponse } from "effect/http"
import { Otlp, PrometheusMetrics } from "effect/observability"
import { Checkout, handlers } from "./monitoring/checkout.ts"

const ready = Effect.map(Engine.health, (health) =>
  HttpServerResponse.jsonUnsafe(health, { status: health.healthy ? 200 : 503 })
)
const Http = HttpRouter.serve(Layer.merge(PrometheusMetrics.layerHttp(), HttpRouter.add("GET", "/ready", ready)), {
  disableLogger: true
}).pipe(Layer.provide(NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: Number(process.argv[2] ?? 9464) })))

const baseUrl = process.env.OTEL_EXPORTER_OTLP_ENDPOINT
const Export = baseUrl
  ? Layer.provide(
      Otlp.layerJson({ baseUrl, resource: { serviceName: "shop" }, tracerExportInterval: "1 second" }),
      FetchHttpClient.layer
    )
  : Layer.empty

const Main = Layer.mergeAll(Http, Diagnosis.layerGauges, Worker.layer({ handlers })).pipe(
  Layer.provideMerge(Engine.layerMemory),
  Layer.provideMerge(Export)
)
NodeRuntime.runMain(Effect.provide(Effect.forever(Checkout.execute()), Main))
