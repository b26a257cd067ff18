"""The nested engine's constants, each with its reason."""

#: Small flows, briefly trained and carried from level to level: with nessai's defaults, training dominates a run.
FLOW = {"n_blocks": 2, "n_neurons": 16, "n_layers": 1, "batch_norm_between_layers": False}
TRAINING = {"max_epochs": 12, "patience": 5, "batch_size": 500, "lr": 0.01, "val_size": 0.2}
#: Each flow is trained on at least half the live points, but this many are enough.
ENOUGH_TRAINING_POINTS = 500
#: nessai counts its ESS by the weights alone. The least certain parameter has up to this factor fewer draws.
ESS_MARGIN = 3
#: The final draw is cheap beside i-nessai's training, and `nlive` is how users ask for more of both.
FINAL_DRAWS_PER_LIVE_POINT = 32
#: Up to this size, a decorrelated model is drawn through its flows; beyond it, pools are far faster.
MAX_FLOW_DIMENSIONS = 30
#: With this ESS, i-nessai's own ln Z means something. It may then exceed the final draw's by this much (its bias
#: from training on its own points) and this many errors, before the final draw is taken to have lost a mode.
LEAST_TRUSTED_ESS, ALLOWED_EXCESS, ALLOWED_ERRORS = 100, 0.2, 5
