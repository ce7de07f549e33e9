"""The policies that every tool has, unless it or its engine lists another of the same kind."""

from toolrail.policies.base import BuiltIn

DEFAULTS: tuple[BuiltIn, ...] = ()
