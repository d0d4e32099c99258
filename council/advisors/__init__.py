"""The advisor panel behind `consult`."""
