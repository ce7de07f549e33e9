"""Clients for model providers. Importing this does not import the HTTP client."""

from toolrail.dialects import Usage
from toolrail.models.base import Model, Prices, Request
from toolrail.models.errors import ModelError

__all__ = ["Model", "ModelError", "Prices", "Request", "Usage"]
