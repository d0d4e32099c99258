"""The prompts that a seat's model answers."""
