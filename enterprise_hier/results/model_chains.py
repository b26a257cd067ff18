"""Chains that move between models, as a `HyperModel`'s does."""

# What la_forge reads too: for each model's index, its parameters' names.
MODEL_PARAMETERS_FILE = "model_params.json"
LOG_WEIGHTS_FILE = "model_log_weights.json"
