"""Find a method by its name, or add one."""

import copyreg
from pkgutil import resolve_name
from typing import TypeVar

from mdrl_scale.config import PropagateSettings
from mdrl_scale.config.candidate import Candidate
from mdrl_scale.config.methods import METHODS
from mdrl_scale.errors import InputError
from mdrl_scale.methods.base import Method
from mdrl_scale.methods.label_model import LabelModel
from mdrl_scale.methods.own_estimator import OwnEstimator

M = TypeVar("M", bound=type[Method])

_OWN_ESTIMATOR = "own_estimator"
# Other settings bring these in, so they are no options of `propagate`.
_IMPLIED: dict[str, type[Method]] = {_OWN_ESTIMATOR: OwnEstimator, LabelModel.name: LabelModel}


def register(method: M) -> M:
    """Make `propagate=NAME` an option in this process. Use it as a class decorator.

    A registered classifier also joins the default blend. Register a class again before you load
    a model that uses it.

    Parameters
    ----------
    method : subclass of Method
        Its `name` must differ from those of the built-in methods.

    Examples
    --------
    >>> from mdrl_scale.methods.logistic import Logistic
    >>> @register
    ... class Mine(Logistic):
    ...     name, prior_weight = "mine", 0
    >>> get_method("mine").name
    'mine'
    >>> del METHODS["mine"]
    """
    name = getattr(method, "name", None)
    if not isinstance(name, str):
        raise InputError(f'{method.__name__} needs a name, as in: name = "nearest_mean".')
    # A class that was registered here may be replaced, as when a notebook's cell runs again.
    if name in ("auto", *_IMPLIED) or isinstance(METHODS.get(name), str):
        raise InputError(f"There is a method called {name} already. Choose another name.")
    if method.grid and method.grid.setting not in ("strength", *vars(PropagateSettings())):
        raise InputError(f'The grid of {name} must vary "strength", or a setting of `propagate`.')
    METHODS[name] = method
    # Pickle it by name, as a class that was defined in a function cannot be imported.
    copyreg.pickle(method, lambda _: (get_method, (name,)))
    return method


def get_method(name: str) -> Method:
    if name in _IMPLIED:
        return _IMPLIED[name]()
    if name not in METHODS:
        raise InputError(
            f"There is no method {name!r} here. If it is your own, register its class in Python "
            "first. Otherwise upgrade mdrl_scale."
        )
    entry = METHODS[name]
    return (resolve_name(entry) if isinstance(entry, str) else entry)()


def method_of(candidate: Candidate) -> Method:
    return get_method(_OWN_ESTIMATOR if candidate.estimator else candidate.method.name)
