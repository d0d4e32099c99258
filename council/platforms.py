"""Reject native Windows before any code that needs POSIX is imported."""

import sys
from typing import NoReturn
lazy import json

from council.errors import BadInput


def is_supported_platform() -> bool:
    """Return False on native Windows. Under WSL, `sys.platform` is "linux"."""
    return sys.platform != "win32"


def check_platform() -> None:
    """Raise `BadInput` with code `unsupported-platform` on native Windows."""
    if not is_supported_platform():
        raise _create_platform_error()


def exit_with_platform_error() -> NoReturn:
    """Print the error in the CLI's format, as JSON if `--json` is given, and exit with status 2."""
    error = _create_platform_error()
    if "--json" in sys.argv[1:]:
        fields = {"code": error.code, "message": error.message, "next": error.next}
        print(json.dumps({"error": fields}))
    else:
        print(f"error: {error}", file=sys.stderr)
    sys.exit(error.status)


def _create_platform_error() -> BadInput:
    return BadInput(
        "unsupported-platform",
        "Council supports Linux, macOS and WSL, but not native Windows.",
        "Install WSL with `wsl --install`, then install and run Council inside it.",
    )
