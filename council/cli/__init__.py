"""The `council` command: an adapter over the Python API, with no governance rule of its own."""

from council.platforms import is_supported_platform

if is_supported_platform():
    from council.cli.main import main
else:
    from council.platforms import exit_with_platform_error as main  # type: ignore[assignment]

__all__ = ["main"]
