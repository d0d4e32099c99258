"""The entry kinds. Each class is named for its tag, and defines its fields, rule and effect."""
