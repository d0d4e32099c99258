"""The record in git: verification, cache, outbox, sync and repair."""
