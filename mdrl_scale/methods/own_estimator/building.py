"""Build, check and hash the estimators that the job's own settings name.

Nothing else imports them, so no stored model or stage file can cause an import.
"""

import inspect
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from mdrl_scale.config.estimators import TARGET, check_path
from mdrl_scale.errors import InputError
from mdrl_scale.store import content_key, file_key

ANSWERS = "predict_proba", "decision_function", "predict"  # from the most telling to the least


@contextmanager
def blaming(name: str, deed: str) -> Iterator[None]:
    """Turn any error of the user's estimator into one that says which it was."""
    try:
        yield
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(
            f"The estimator {name} failed {deed} ({cause}). Mend it, or leave it out of "
            "`estimators`."
        ) from error


def build_estimator(name: str, entry: Any) -> Any:
    """Return a new, unfitted estimator for an entry of `named_estimators`."""
    from sklearn.base import clone

    built = _built(name, entry)
    with blaming(name, "to be copied"):
        return clone(built, safe=False)


def check_estimator(name: str, entry: Any, target: str) -> None:
    """Refuse an estimator whose fault shows before it is fitted."""
    estimator = build_estimator(name, entry)
    if not (hasattr(estimator, "fit") and any(hasattr(estimator, one) for one in ANSWERS)):
        raise InputError(
            f"The estimator {name} needs `fit`, and one of {', '.join(ANSWERS)}. Put a transformer "
            "in a Pipeline that ends with a model."
        )
    wanted = "regressor" if target == "regression" else "classifier"
    tags = tags_of(estimator)
    if (kind := tags.estimator_type if tags else None) not in (None, wanted):
        raise InputError(
            f"The estimator {name} is a {kind}, but {target} labels need a {wanted}. Replace it in "
            "`estimators`."
        )
    with blaming(name, "the check of its parameters"):
        for part in estimator, *parameters_of(estimator).values():
            # A subclass may have other parameters than those that it inherits constraints for.
            if "_parameter_constraints" in vars(type(part)) and hasattr(part, "_validate_params"):
                part._validate_params()


def tags_of(estimator: Any) -> Any:
    """Return scikit-learn's tags of an estimator, or None if it declares none."""
    try:
        return estimator.__sklearn_tags__()
    except AttributeError:
        return None


def parameters_of(estimator: Any) -> dict[str, Any]:
    """Return an estimator's parameters, with those of the estimators within it."""
    return estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}


def estimator_key(estimator: Any) -> str:
    """Hash the classes, their code and the parameters, alike in every process."""
    return content_key(_described(estimator, ()))


def _built(name: str, value: Any) -> Any:
    """Replace each mapping that has a `_target_`, at any depth, by an instance of that class."""
    if isinstance(value, list | tuple):
        return [_built(name, one) for one in value]
    if not isinstance(value, Mapping):
        return value
    parts = {key: _built(name, one) for key, one in value.items()}
    if TARGET not in parts:
        # Settings reach other ranks as JSON, which makes text of the keys of a `class_weight`.
        return {int(key) if str(key).isdecimal() else key: one for key, one in parts.items()}
    kind = _imported(str(parts.pop(TARGET)))
    with blaming(name, "to be built"):
        return kind(**parts)


def _imported(path: str) -> type:
    check_path(path)
    module, _, class_name = path.rpartition(".")
    try:
        kind = getattr(import_module(module), class_name)
    except Exception as error:  # a library that is badly installed may raise anything
        raise InputError(
            f"Cannot import the estimator {path} ({error}). Check the spelling in `estimators`, "
            "and install it or add its folder to PYTHONPATH."
        ) from None
    # A kernel has parameters and no `fit`.
    if not (isinstance(kind, type) and (hasattr(kind, "fit") or hasattr(kind, "get_params"))):
        raise InputError(f"`estimators` must name the class of an estimator: {path} is not one.")
    return kind


def _described(value: Any, within: tuple[int, ...]) -> Any:
    """Return plain values that tell this one from others. `within` has the ids of its holders."""
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        return value
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value
    if id(value) in within:
        return within.index(id(value))
    if isinstance(value, type):
        return _class_described(value)
    if isinstance(value, ModuleType):
        return value.__name__
    parts = [_described(one, (*within, id(value))) for one in _parts(value)]
    return (
        sorted(map(content_key, parts)) if isinstance(value, Mapping | set | frozenset) else parts
    )


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if isinstance(value, np.ndarray):
        return [value.tolist()]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if inspect.isfunction(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__module__, value.__qualname__, value.__code__, value.__defaults__, cells]
    if hasattr(value, "get_params"):
        return [type(value), value.get_params(deep=False)]
    try:
        recipe = value.__reduce_ex__(2)  # what `copy` would build it from
    except Exception:  # such as a lock, which holds no parameter
        return [type(value)]
    return [type(value), recipe if isinstance(recipe, str) else recipe[1:3]]


def _class_described(kind: type) -> list[str]:
    library = sys.modules.get(kind.__module__.partition(".")[0])
    found = [kind.__module__, kind.__qualname__, str(getattr(library, "__version__", ""))]
    with suppress(OSError, TypeError):  # one that is built in, or from a notebook, has no file
        found.append(file_key(Path(inspect.getfile(kind))))
    return found
