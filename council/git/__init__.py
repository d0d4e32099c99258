"""Git repositories, trees, commits, diffs and transfers."""
