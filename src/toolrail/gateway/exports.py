"""The `export` settings of `toolrail serve`."""

import asyncio
import os
import threading
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from toolrail.core.errors import DefinitionError
from toolrail.observe import export
from toolrail.observe.export.base import Exporter, Host
from toolrail.observe.observer import Observer

FLUSH_SECONDS = 3.0
_STRICT = ConfigDict(extra="forbid", str_strip_whitespace=True, allow_inf_nan=False)


class AlertSettings(BaseModel):
    """What is left out has `Alert`'s default."""

    model_config = _STRICT

    metric: str
    to: str
    above: float | None = None
    tool: str | None = None
    window: float | None = None
    min_calls: int | None = None


class Exports(BaseModel):
    model_config = _STRICT

    json_lines: str | None = None
    influx: str | None = None
    opentelemetry: bool | str | None = None
    alerts: list[AlertSettings] | None = None

    def start_paths_from(self, folder: Path) -> None:
        if self.json_lines:
            self.json_lines = str(folder / os.path.expanduser(self.json_lines))
        if self.influx and "://" not in self.influx:
            self.influx = str(folder / os.path.expanduser(self.influx))

    def beside(self, own: list[Exporter]) -> list[Exporter]:
        """A Python file's own exporters, and these."""
        made = [export.Alert(**each.model_dump(exclude_none=True)) for each in self.alerts or ()]
        listed = [*own, *made]
        if self.json_lines:
            listed.append(export.JsonLines(self.json_lines))
        if self.influx:
            listed.append(export.Influx(self.influx, token=os.environ.get("INFLUX_TOKEN")))
        if self.opentelemetry and not any(isinstance(each, export.OpenTelemetry) for each in own):
            listed.append(export.OpenTelemetry())
        if self.opentelemetry:
            listed.append(_LastSpans())
        return listed

    def connect(self) -> None:
        """Once the sources have loaded, since one of them may set up OpenTelemetry itself."""
        if self.opentelemetry:
            _send_by_otlp(None if self.opentelemetry is True else self.opentelemetry.rstrip("/"))


class _LastSpans(Exporter):
    """Flushes the providers when the engine closes, since a worker runs no exit hooks."""

    def start(self, observer: Observer, host: Host) -> None:
        host.on_close(partial(self._flush, observer))

    async def _flush(self, observer: Observer) -> None:
        from opentelemetry import metrics, trace

        await observer.aclose()
        for provider in (trace.get_tracer_provider(), metrics.get_meter_provider()):
            if flush := getattr(provider, "force_flush", None):
                flushing = threading.Thread(target=flush, daemon=True)  # the receiver may hang
                flushing.start()
                await asyncio.to_thread(flushing.join, FLUSH_SECONDS)


def _send_by_otlp(url: str | None) -> None:
    from opentelemetry import trace

    if url is not None and not url.startswith(("http://", "https://")):
        raise DefinitionError("opentelemetry is true, or a URL such as http://localhost:4318.")
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        if url is not None:
            raise DefinitionError("A source sets up OpenTelemetry, so say `opentelemetry: true`.")
        return
    from toolrail.gateway import otlp

    otlp.send_to(url)
