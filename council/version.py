"""The installed version. Import it lazily, because reading package metadata is slow."""

from importlib.metadata import version

__version__ = version("git-council")
