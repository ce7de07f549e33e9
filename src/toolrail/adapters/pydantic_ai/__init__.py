"""toolrail inside pydantic-ai."""

from toolrail.adapters import require

require("pydantic_ai", "pydantic-ai")

from toolrail.adapters.pydantic_ai.capability import Toolrail  # noqa: E402
from toolrail.adapters.pydantic_ai.tools import wrap  # noqa: E402

__all__ = ["Toolrail", "wrap"]
