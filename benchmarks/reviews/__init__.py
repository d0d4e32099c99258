"""An evaluation set for reviews by seats: `python -m benchmarks.reviews --help`."""
