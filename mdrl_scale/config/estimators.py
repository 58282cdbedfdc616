"""Read the setting `estimators`, in any of its forms, without importing what it names."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from mdrl_scale.errors import InputError

TARGET = "_target_"


def named_estimators(setting: Any) -> dict[str, Any]:
    """Return each estimator by its name: an instance, or a mapping of `_target_` and parameters.

    One that was given no name is called after its class, and numbered if there are several such.

    Examples
    --------
    >>> named_estimators(["a.Tree", ("mine", {"_target_": "a.Tree", "depth": 2})])
    {'Tree': {'_target_': 'a.Tree'}, 'mine': {'_target_': 'a.Tree', 'depth': 2}}
    >>> list(named_estimators(["a.Tree", "b.Tree"]))
    ['Tree-1', 'Tree-2']
    """
    if isinstance(setting, Mapping) and TARGET not in setting:
        setting = list(setting.items())
    elif not isinstance(setting, list | tuple):
        setting = [] if setting is None or (isinstance(setting, str) and not setting) else [setting]
    pairs = [one if _is_pair(one) else (None, one) for one in setting]
    entries = [_checked(entry) for _, entry in pairs]
    usual = [_class_name(entry) for entry in entries]
    unnamed = Counter(own for own, (name, _) in zip(usual, pairs, strict=True) if name is None)
    named: dict[str, Any] = {}
    seen: Counter[str] = Counter()
    for (name, _), own, entry in zip(pairs, usual, entries, strict=True):
        if name is None:
            seen[own] += 1
            name = own if unnamed[own] == 1 else f"{own}-{seen[own]}"
        if name in named:
            raise InputError(f"Two of `estimators` are called {name}. Rename one.")
        named[name] = entry
    return named


def _is_pair(entry: Any) -> bool:
    return isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str)


def _checked(entry: Any) -> Any:
    if isinstance(entry, type):
        raise InputError(f"`estimators` takes instances. Write {entry.__name__}(), with brackets.")
    if hasattr(entry, "fit"):
        return entry
    entry = {TARGET: entry} if isinstance(entry, str) else entry
    path = entry.get(TARGET) if isinstance(entry, Mapping) else None
    if not isinstance(path, str):
        raise InputError(
            "Each of `estimators` must be a scikit-learn estimator, the import path of one, or a "
            "mapping of _target_ and parameters, as in estimators=[{_target_:sklearn.svm.SVC,C:3}]."
        )
    check_path(path)
    return entry


def check_path(path: str) -> None:
    if "." not in path or not all(part.isidentifier() for part in path.split(".")):
        raise InputError(
            f"`estimators` must name a class with its module, like sklearn.svm.SVC, not {path!r}."
        )


def _class_name(entry: Any) -> str:
    """Return the name of the entry's class, or for a pipeline that of its last step."""
    is_mapping = isinstance(entry, Mapping)
    steps = entry.get("steps") if is_mapping else getattr(entry, "steps", None)
    if isinstance(steps, list | tuple) and steps and _is_pair(steps[-1]):
        return _class_name(steps[-1][1])
    return str(entry.get(TARGET)).rpartition(".")[2] if is_mapping else type(entry).__name__
