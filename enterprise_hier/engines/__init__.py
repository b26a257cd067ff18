"""Engines turn a model into a result. `sampling.sample` chooses one and runs it."""
