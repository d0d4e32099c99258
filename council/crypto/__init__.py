"""Public keys and signature verification. Pure: no clock, disk or network."""
