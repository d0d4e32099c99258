"""One service function for each command. Most take a `Session` as their first argument."""

from council.platforms import check_platform

check_platform()  # Every service needs POSIX, so this runs before any of them is imported.
