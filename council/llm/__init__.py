"""Harnesses that reach a model, and the parsing of structured output."""
