"""Sets up the OpenTelemetry SDK for `toolrail serve`."""

import os
from collections.abc import Sequence

from opentelemetry import metrics, trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult

MCP_SDK = "mcp-python-sdk"


def send_to(url: str | None) -> None:
    """Set the global providers. Without a URL, the `OTEL_EXPORTER_OTLP_*` variables say where."""
    # The id keeps the counts of several workers apart.
    ours = {"service.name": "toolrail", "service.instance.id": os.urandom(16).hex()}
    resource = Resource.create(ours).merge(OTELResourceDetector().detect())
    tracing = TracerProvider(resource=resource, shutdown_on_exit=False)
    tracing.add_span_processor(BatchSpanProcessor(_SpanExporter(url and f"{url}/v1/traces")))
    trace.set_tracer_provider(tracing)
    reader = PeriodicExportingMetricReader(OTLPMetricExporter(url and f"{url}/v1/metrics"))
    metrics.set_meter_provider(MeterProvider([reader], resource, shutdown_on_exit=False))


class _SpanExporter(OTLPSpanExporter):
    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return super().export([_without_messages(span) for span in spans])


def _without_messages(span: ReadableSpan) -> ReadableSpan:
    """The MCP SDK's spans quote a server's errors, and those may quote a secret."""
    if span.instrumentation_scope is None or span.instrumentation_scope.name != MCP_SDK:
        return span
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        span.attributes,
        kind=span.kind,
        status=trace.Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
