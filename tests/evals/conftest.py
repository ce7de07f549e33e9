from tests.cli.conftest import folder, toolrail  # noqa: F401
