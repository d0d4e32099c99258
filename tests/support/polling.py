"""Wait for something that another thread or process does."""

import time


def wait_until(predicate, timeout=60, interval=0.02):
    """Return the first true result of `predicate`. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"{predicate} was not true within {timeout} seconds"
        time.sleep(interval)
    return result
