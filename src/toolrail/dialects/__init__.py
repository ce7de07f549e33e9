"""Providers' wire formats: schemas out, calls in, messages back. Nothing here does I/O."""

from toolrail.dialects.calls import ModelCall
from toolrail.dialects.detect import empty_reader, is_body, open_stream, read
from toolrail.dialects.reader import Dialect, OnDelta, Reader
from toolrail.dialects.usage import Usage

__all__ = [
    "Dialect",
    "ModelCall",
    "OnDelta",
    "Reader",
    "Usage",
    "empty_reader",
    "is_body",
    "open_stream",
    "read",
]
