"""The gate: a pure function that returns whether a change may land, and why not (G1 to G7)."""

from council.protocol.gate.evaluation import compute_verdict
from council.protocol.gate.formatting import format_revision_option

__all__ = ["compute_verdict", "format_revision_option"]
