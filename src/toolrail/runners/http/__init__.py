"""Tools that are HTTP requests. Importing this does not import the HTTP client."""

from toolrail.runners.http.answers import ErrorRule
from toolrail.runners.http.bodies import Body
from toolrail.runners.http.handler import HttpHandler
from toolrail.runners.http.styles import Parameter
from toolrail.runners.http.tokens import ClientCredentials

__all__ = ["Body", "ClientCredentials", "ErrorRule", "HttpHandler", "Parameter"]
