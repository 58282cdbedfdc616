"""Let scikit-learn's searches reach the parameters of the user's own `estimators`."""

from collections.abc import Mapping
from typing import Any, Self

from sklearn.base import BaseEstimator

from mdrl_scale.config.estimators import named_estimators
from mdrl_scale.errors import InputError


class WithOwnEstimators(BaseEstimator):
    """An estimator whose parameter `estimators` holds others, in a list or by name."""

    estimators: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With `deep`, also each `estimators__NAME__PARAMETER`."""
        found = super().get_params(deep)
        for prefix, estimator in self._own_estimators().items() if deep else ():
            found |= {prefix + key: value for key, value in estimator.get_params().items()}
        return found

    def set_params(self, **params: Any) -> Self:
        """Set parameters, of which those of `estimators` are named as in `get_params`."""
        self.estimators = params.pop("estimators", self.estimators)
        for prefix, estimator in self._own_estimators().items():
            if own := [key for key in params if key.startswith(prefix)]:
                estimator.set_params(**{key.removeprefix(prefix): params.pop(key) for key in own})
        if isinstance(self.estimators, list | tuple | Mapping):
            for key in (key for key in params if key.startswith("estimators__")):
                starts = ", ".join(self._own_estimators()) or "the name of an instance"
                raise InputError(f"There is no parameter {key}. Start it with {starts}.")
        return super().set_params(**params)

    def _own_estimators(self) -> dict[str, Any]:
        """Return the instances in `estimators`, by the prefix of their parameters."""
        try:
            named = named_estimators(self.estimators)
        except InputError:  # scikit-learn leaves it to `fit` to refuse a parameter
            return {}
        return {f"estimators__{k}__": one for k, one in named.items() if hasattr(one, "set_params")}
