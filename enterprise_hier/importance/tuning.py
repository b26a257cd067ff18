"""The constants of adaptation and of the final estimate, each with its reason.

They decide how long a run takes and when it is refused. None of them enters a weight.
"""

# --- Adaptation ---
#: Each round is tempered until this share of its draws is effective: enough for a fit, yet a long step.
TEMPERED_SHARE = 0.12
#: Above this power a round is close to the target, so this many earlier rounds are fitted along with it.
REUSE_POWER, REUSED_ROUNDS = 0.6, 3
#: Weights this efficient are not worth another round.
GOOD_EFFICIENCY = 0.4
#: Nor are weights that, after this many untempered rounds, improve by less than this factor.
FLAT_ROUNDS, FLAT_GAIN = 3, 1.15
#: A round makes progress if its median log weight rises by this much, which is above the median's noise.
LEAST_RISE = 0.25
#: After this many rounds without progress the rounds double in size, up to this factor.
PATIENCE, MAX_GROWTH = 4, 16
#: Far more than any model has needed; it only ends a run that goes nowhere.
MAX_ROUNDS = 150
#: Equally weighted draws that stand for the posterior wherever an integrand needs it.
PROBES = 256

# --- A cover's parts ---
#: A part keeps this share of the draws, before they are normalised, even if the last round saw nothing in its region.
LEAST_PART_SHARE = 0.015
#: A part is dropped if a new one leaves it less than this share of the target.
EMPTY_PART = 1e-7
#: A minor part is refitted only with this many effective draws for each dimension; otherwise it stays as it is.
PART_DRAWS_PER_DIMENSION = 25

# --- A cover's field ---
#: Draws remembered for each dimension: a few for each coefficient. With fewer than the second figure, no fit is made.
SURVEY_PER_DIMENSION, LEAST_SURVEY_PER_DIMENSION = 192, 24
#: The time of a regression grows with its draws and its dimensions, so it takes no more than this many.
MAX_SURVEY = 2**14
#: The field follows the target to the power 1 - FIELD_FLATTENING / √dims: wide, at the same cost in any dimension.
FIELD_FLATTENING = 1.05
#: The next warps are fitted to this many draws under this power, so that the splines reach tails and cliffs.
WARP_DRAWS, WARP_POWER = 4096, 0.6
#: Its possible shares. It gets the first whose weights' second moment is within this factor of the best: the field
#: that is judged is a round older than the one that will serve.
FIELD_SHARES, FIELD_BENEFIT = (0.75, 0.4, 0.1), 1.3
#: The weights that judge it are tempered to this many effective draws.
JUDGING_DRAWS = 40

# --- The estimate ---
#: Fewer independent batches than this say too little of their own scatter.
LEAST_BATCHES = 4
#: Batches are sized for this many times the ESS asked for, since the least certain mean is worse than the weights
#: show, and a further batch costs a pool. They have at least the second figure, which still meets a mode of 1%.
SIZING_MARGIN, SMALLEST_BATCH = 2.0, 512
#: Below this efficiency, refitting the proposal is cheaper than drawing more from it...
POOR_EFFICIENCY = 0.03
#: ...if the draws so far would have to grow by more than this factor. A refit discards them.
REFIT_SHORTFALL, MAX_REFITS = 2, 3
#: A refit is tempered to keep this share of the draws, and at least this many for each dimension.
REFIT_SHARE, REFIT_DRAWS_PER_DIMENSION = 0.02, 30
#: Largest variance of the estimated ln L within one batch; first-order error formulas hold below it.
MAX_SHARED_VARIANCE = 0.6
#: One heavy draw in a rare, distant mode can inflate a standard deviation yet hardly move the mean. So batches are
#: added until every sd is known this well too, but only to this many times the least: a long tail has no stable sd.
SD_ERROR, SD_EFFORT = 0.06, 3
#: More batches are asked for with this margin, since the shortfall is itself an estimate.
DRAWING_MARGIN = 1.15
#: The batches grow by at least the first factor (the second if a tail or an sd is at fault), and at most the third.
LEAST_STEP, TAIL_STEP, LARGEST_STEP = 1.25, 1.5, 3
#: A run is refused beyond this many draws for each effective one asked for, or this many values in memory (2 GB).
MAX_DRAWS_PER_SAMPLE, MAX_VALUES = 1000, 2**28
#: A posterior with this share of its mass this near the chart's edge has been cut off by it.
EDGE_SHARE, EDGE_WIDTH = 1e-3, 0.7
