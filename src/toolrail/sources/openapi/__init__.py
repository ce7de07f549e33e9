"""Tools from OpenAPI 3.0 and 3.1 documents."""

from toolrail.sources.openapi.loading import Loaded, Skipped, tools_from

__all__ = ["Loaded", "Skipped", "tools_from"]
