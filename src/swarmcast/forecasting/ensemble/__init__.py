"""The members of an ensemble and their weights."""
