"""The `attend` loop and its tasks."""
