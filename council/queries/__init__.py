"""The one read model behind every output. Pure: no clock, disk or network."""
