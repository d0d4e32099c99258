"""Private keys, and the external programs that sign with them."""
