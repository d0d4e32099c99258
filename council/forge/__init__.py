"""The hosts that enforce the gate: GitHub, Gitea, and the pre-receive hook."""
