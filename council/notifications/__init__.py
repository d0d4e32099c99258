"""Notices for the overseers."""
