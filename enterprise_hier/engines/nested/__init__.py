"""The nested engine: i-nessai on the joint posterior, then an independent final draw."""
