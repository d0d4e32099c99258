"""Benchmarks of Council against its baselines. Run `python -m benchmarks`."""
