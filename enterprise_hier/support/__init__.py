"""Helpers that every layer uses: arrays, files and torch's global state."""
