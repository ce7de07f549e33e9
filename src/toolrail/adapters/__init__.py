"""toolrail inside other agent frameworks: one module for each, and each needs its own extra."""

from importlib.util import find_spec

from toolrail.core.errors import DefinitionError


def require(package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise DefinitionError(
            f'This adapter needs {package}. Install it with: pip install "toolrail[{extra}]"'
        )
