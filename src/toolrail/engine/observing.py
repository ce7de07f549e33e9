"""Gives an engine its observer and, if it has a store, the recorder."""

from typing import TYPE_CHECKING

from toolrail.core.errors import DefinitionError
from toolrail.observe.observer import Observer
from toolrail.observe.settings import Recording

if TYPE_CHECKING:
    from toolrail.engine.runtime import Runtime


def observe(runtime: "Runtime", store: str | None, record: Recording | bool) -> Observer:
    if not isinstance(record, Recording | bool):
        raise DefinitionError(f"record takes False or Recording(...), got {record!r:.80}.")
    return runtime.shared(Observer, lambda: _start(runtime, store, record))


def _start(runtime: "Runtime", store: str | None, record: Recording | bool) -> Observer:
    if isinstance(runtime.events.observer, Observer):  # from before the tools were loaded anew
        return runtime.events.observer
    settings = record if isinstance(record, Recording) else Recording()
    observer = Observer(runtime.events, runtime.clock, settings)
    runtime.on_close(observer.aclose)
    if store is not None:
        from toolrail.observe.recorder import Recorder
        from toolrail.store.sql.handle import SqlStore
        from toolrail.store.sql.reading import reading

        if isinstance(runtime.store, SqlStore):
            observer.add(Recorder(runtime.store, reading(store), runtime.clock, settings))
    return observer
