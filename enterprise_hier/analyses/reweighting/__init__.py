"""A result under another model of the same data."""
