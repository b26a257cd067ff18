"""Importance sampling: proposals, their adaptation, and estimates with their errors."""
