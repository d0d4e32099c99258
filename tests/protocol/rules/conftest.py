"""The gate's rules on records that are replayed in memory, so each test takes milliseconds."""

import pytest

from tests.support.gate_record import GateRecord


@pytest.fixture(autouse=True)
def private_home():
    """Override the temporary home directory, since these tests use no file."""


@pytest.fixture
def record():
    return GateRecord()
