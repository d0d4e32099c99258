"""The fixture for tests that need a model."""

from contextlib import ExitStack

import pytest

from stubs.model_endpoint import StubModelServer


@pytest.fixture
def models(monkeypatch):
    """Return a function that starts a stub model server and configures it as the default model."""
    with ExitStack() as stack:

        def start_server(*steps, **options):
            server = stack.enter_context(StubModelServer(*steps, **options))
            for name, value in server.get_environment().items():
                monkeypatch.setenv(name, value)
            return server

        yield start_server
