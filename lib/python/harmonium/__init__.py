"""Energy-based models, derived from their energy alone."""

from ._version import __version__

# isort: split
from ._built_in import model, model_names
from ._data import Data, Prediction, impute, load_data, predict, prepare
from ._derived import (
    Conditionals,
    ScoreTerms,
    contraction,
    count_differences,
    couplings,
    decode,
    encode,
    flip_differences,
    free_energy,
    hidden_given,
    is_exact,
    log_conditional,
    log_partition,
    pair_scores,
    reconstruct,
    reconstruction_loss,
    require_smooth,
    score,
    score_along,
    score_terms,
    to_units,
    visible_given,
)
from ._inspection import CheckReport, Explanation, check, explain, explain_tapes, self_check
from ._laplacian import laplacian
from ._levels import LevelSlopes, draw_levels, flip_differences_at, free_energy_at, score_at, slopes_at
from ._model import Hidden, Model
from ._native import Batch, Error, Preprocessing, Units
from ._objective import Draws, Objective, objective, objective_names
from ._operations import register_operation
from ._sampling import (
    Chains,
    Conditioned,
    Likelihood,
    Sampler,
    Samples,
    advance,
    condition_on,
    log_likelihood,
    sample,
)
from ._saved import load, save
from ._statistics import (
    Assessment,
    Comparison,
    Efficiency,
    Estimate,
    assess,
    compare,
    efficiency,
    estimate,
    standard_errors,
)
from ._training import Epoch, Training, report, run, train
from ._units import (
    angle,
    at_most_one,
    binary,
    counts_up_to,
    interval,
    one_hot,
    ordered,
    positive,
    real,
    region,
    simplex,
    sphere,
    spin,
    unbounded_counts,
)

__all__ = [
    "Assessment", "Batch", "Chains", "CheckReport", "Comparison", "Conditionals", "Conditioned", "Data",
    "Draws", "Efficiency", "Epoch", "Error", "Estimate", "Explanation", "Hidden", "LevelSlopes", "Likelihood",
    "Model", "Objective", "Prediction", "Preprocessing", "Sampler", "Samples", "ScoreTerms", "Training",
    "Units", "__version__", "advance", "angle", "assess", "at_most_one", "binary", "check", "compare",
    "condition_on", "contraction", "count_differences", "counts_up_to", "couplings", "decode", "draw_levels",
    "efficiency", "encode", "estimate", "explain", "explain_tapes", "flip_differences", "flip_differences_at",
    "free_energy", "free_energy_at", "hidden_given", "impute", "interval", "is_exact", "laplacian", "load",
    "load_data", "log_conditional", "log_likelihood", "log_partition", "model", "model_names", "objective",
    "objective_names", "one_hot", "ordered", "pair_scores", "positive", "predict", "prepare", "real",
    "reconstruct", "reconstruction_loss", "region", "register_operation", "report", "require_smooth", "run",
    "sample", "save", "score", "score_along", "score_at", "score_terms", "self_check", "simplex", "slopes_at",
    "sphere", "spin", "standard_errors", "to_units", "train", "unbounded_counts", "visible_given",
]  # fmt: skip
