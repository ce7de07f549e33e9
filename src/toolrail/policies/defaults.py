"""The policies that every tool has, unless it or its engine lists another of the same kind."""

from toolrail.policies.base import BuiltIn
from toolrail.policies.breaker import Breaker
from toolrail.policies.check import Check
from toolrail.policies.retry import Retry
from toolrail.policies.shape import DEFAULT_SHAPE

DEFAULTS: tuple[BuiltIn, ...] = (DEFAULT_SHAPE, Retry(), Breaker(), Check())
