"""The posterior of all physical parameters at once: any engine may finish with it, or be audited by it."""
