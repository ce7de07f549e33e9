"""Redaction outside records: the filter of the log, and what an engine's parts share for it."""

import logging
from typing import TYPE_CHECKING, cast

from toolrail.core.call import Call

if TYPE_CHECKING:
    from toolrail.engine.runtime import Runtime
    from toolrail.observe.elsewhere import Elsewhere


def elsewhere(runtime: "Runtime") -> "Elsewhere":
    def make() -> "Elsewhere":
        from toolrail.observe.elsewhere import Elsewhere

        return Elsewhere(runtime.events)

    return runtime.shared(elsewhere, make)


def in_the_log(record: logging.LogRecord) -> bool:
    """A logger's filter. An exception that quotes a secret is logged as redacted text."""
    call: Call | None = vars(record).pop("call", None)
    if record.exc_info and (error := record.exc_info[1]) is not None:
        try:
            text = _traceback(error, call)
        except Exception:  # a filter that raised would fail the call
            text = f"{type(error).__name__}, whose text could not be redacted"
        if text is not None:
            record.exc_info, record.exc_text = None, text
    return True


def _traceback(error: BaseException, call: Call | None) -> str | None:
    from toolrail.observe.elsewhere import traceback_of
    from toolrail.observe.fields import Fields
    from toolrail.observe.redaction import Redactor

    if call is None:
        return traceback_of(error, Redactor(), Fields((), ()))
    return elsewhere(cast("Runtime", call.origin.services)).traceback(error, call)
