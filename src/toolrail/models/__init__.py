"""Clients for model providers. Importing this does not import the HTTP client."""

from toolrail.dialects import Usage
from toolrail.dialects.text_prompt import prompt as text_prompt
from toolrail.models.base import Model, Prices, Request
from toolrail.models.connecting import connect
from toolrail.models.errors import ModelError
from toolrail.models.text import TextModel

__all__ = [
    "Model",
    "ModelError",
    "Prices",
    "Request",
    "TextModel",
    "Usage",
    "connect",
    "text_prompt",
]
