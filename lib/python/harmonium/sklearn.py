"""An energy-based model as a scikit-learn estimator."""

import copy
import tempfile
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, DensityMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _native
from ._data import Sources, prepare
from ._derived import encode, to_units
from ._frames import is_frame
from ._model import Model
from ._objective import Objective
from ._sampling import log_likelihood
from ._training import run

__all__ = ["EnergyModel"]


class EnergyModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, DensityMixin, BaseEstimator):  # type: ignore[misc]
    """`transform` gives the hidden units' means, and `score_samples` each row's log-likelihood.

    `model` is a built-in name or a `Model`, which is copied. By default it is "rbm" for data of 0s and 1s,
    and otherwise "grbm". Settings that are None get a run's defaults. After `fit`, the model is `model_`.
    """

    def __init__(
        self,
        model: Model | str | None = None,
        *,
        hidden: int | None = None,
        objective: Objective | str | None = None,
        epochs: int | None = None,
        batch: int | None = None,
        lr: float | None = None,
        model_options: dict[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.model = model
        self.hidden = hidden
        self.objective = objective
        self.epochs = epochs
        self.batch = batch
        self.lr = lr
        self.model_options = model_options
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Trains a model on the rows of X."""
        rows = self._validated(X, ensure_min_samples=2)
        model = (
            copy.deepcopy(self.model)
            if self.model is not None
            else "rbm"
            if np.isin(rows, (0, 1)).all()
            else "grbm"
        )
        seed = int(check_random_state(self.random_state).randint(2**31))
        with tempfile.TemporaryDirectory() as folder:
            trained = run(
                model,
                rows,
                folder,
                self.objective,
                verbose=False,
                hidden=self.hidden,
                epochs=self.epochs,
                batch=self.batch,
                lr=self.lr,
                model_options=self.model_options,
                seed=seed,
            )
        self.model_ = trained.model.double()
        # log Z can cost more than training, so it waits until a likelihood is asked for. It needs rows to
        # start from, and gets draws from a simple fit to the data, so that the estimator keeps no real row.
        ready = prepare(self.model_, rows)
        like = _native.rows_like(self.model_._mirror(), ready[:: 1 + len(ready) // 5000], 1000)
        self._normaliser: dict[str, Any] = {"rows": like}
        self._n_features_out = sum(units.width for _, units in self.model_._hidden)
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        """E[h|v] of each row."""
        check_is_fitted(self)
        ready = prepare(self.model_, self._validated(X, reset=False))
        chunks = _native.with_holes_drawn(self.model_._mirror(), ready).split(2000)
        with torch.no_grad():
            codes: NDArray[np.float64] = torch.cat(
                [encode(self.model_, to_units(self.model_, rows)) for rows in chunks]
            ).numpy()
        return codes

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """log p of each row, in the data's own units. log Z is exact for a small layer, or else annealed."""
        check_is_fitted(self)
        rows = self._validated(X, reset=False)
        if "log_z" not in self._normaliser:
            self._normaliser["log_z"] = log_likelihood(self.model_, self._normaliser["rows"]).log_z
        with Sources() as sources:
            densities = _native.raw_log_densities(
                self.model_._mirror(), self.model_.preprocessing, sources.flags(rows, {})
            )
        scores: NDArray[np.float64] = (densities - self._normaliser["log_z"]).numpy()
        return scores

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def _validated(self, X: Any, **options: Any) -> Any:
        """The model "table" takes holes, and a frame as it is."""
        if self.model != "table":
            return validate_data(self, X, dtype=np.float64, **options)
        return validate_data(
            self, X, skip_check_array=is_frame(X), dtype=np.float64, ensure_all_finite="allow-nan", **options
        )
