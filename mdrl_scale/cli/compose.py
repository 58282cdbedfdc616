"""Compose the settings with Hydra, from the defaults, the user's files and the command line."""

import difflib
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import yaml
from hydra import initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from mdrl_scale.cli import overrides
from mdrl_scale.cli.catalogue import catalogue
from mdrl_scale.config import Config
from mdrl_scale.config.addresses import is_address, is_web, public_name
from mdrl_scale.errors import InputError
from mdrl_scale.launch.output import MARKER
from mdrl_scale.remote import stores

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel has conf/ inside the package, and a checkout has it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
VERSION_BASE = "1.3"


class Composition:
    """The settings of one command line, composed but not yet checked.

    It does without `hydra.main`, which would make folders and set up logging for every run.
    """

    def __init__(
        self, arguments: Sequence[str], sweeping: bool, own_file: str | None, own_folder: str | None
    ) -> None:
        _store_configs({} if own_file is None else _read_settings(own_file))
        self.own_folder = None if own_folder is None else _find_folder(own_folder)
        self._search_path = []
        if self.own_folder:
            address = overrides.quote(f"file://{self.own_folder}")
            self._search_path = [f"hydra.searchpath=[{address}]"]
        GlobalHydra.instance().clear()
        with initialize_config_dir(str(CONF), version_base=VERSION_BASE):
            self._loader = GlobalHydra.instance().config_loader()

        groups = self.options("", ObjectType.GROUP)
        self.overrides = [self._parse(argument, groups, sweeping) for argument in arguments]
        self.lines = [str(override.input_line) for override in self.overrides]
        mode = RunMode.MULTIRUN if sweeping else RunMode.RUN
        composed = self._loader.load_configuration("config", self._search_path + self.lines, mode)
        self.hydra = composed.hydra  # Hydra's own settings, such as the launcher's
        self.values = plain_values(composed)
        self.origin = _origin(own_file, self.overrides)

    def options(self, group: str, kind: ObjectType = ObjectType.CONFIG) -> list[str]:
        """List the names in a config group, including those in the user's folder."""
        return self._loader.get_group_options(group, kind, overrides=self._search_path)

    def _parse(self, argument: str, groups: Collection[str], sweeping: bool) -> Override:
        line = overrides.translate(argument, groups, sweeping=sweeping)
        try:
            (parsed,) = OverridesParser.create(self._loader).parse_overrides([line])
        except OverrideParseException:
            key, _, value = argument.partition("=")
            raise InputError(
                f"Cannot read {argument}. If the value is text, write \"{key}='{value}'\"."
            ) from None
        key, is_sweep = parsed.key_or_group, parsed.is_sweep_override()
        if is_sweep and not sweeping:
            raise InputError(
                f"{argument} gives several values. Add -m to run a trial for each, or write a "
                "list in square brackets."
            )
        if (key in groups or key.startswith("hydra/")) and not parsed.is_delete():
            names = parsed.sweep_string_iterator() if is_sweep else [parsed.value()]
            _check_options(key, names, self.options(key))
        return parsed


def plain_values(composed: DictConfig) -> dict[str, Any]:
    """Return the job's settings as plain dicts and lists, with references resolved."""
    settings = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    return overrides.with_public_names(OmegaConf.to_container(settings, resolve=True))  # type: ignore[arg-type]


def checked_config(values: dict[str, Any]) -> Config:
    return Config.from_dict(overrides.with_mappings(values))


@contextmanager
def refusing_hydra_errors() -> Iterator[None]:
    """Turn Hydra's complaints about the user's settings into an `InputError` of one line."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        causes = (str(e).split("Config search path")[0] for e in (error, error.__cause__) if e)
        raise InputError(" ".join(" ".join(causes).split())) from None


def _read_settings(name: str) -> dict[str, Any]:
    name = public_name(name)
    path, is_remote = Path(name).expanduser(), is_address(name)
    try:
        settings = yaml.safe_load(stores.content(name) if is_remote else path.read_bytes()) or {}
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    if not isinstance(settings, dict):
        raise InputError(f"{name} must hold settings, as a run's config.yaml does.")
    if is_remote or path.with_name(MARKER).exists():
        settings.pop("trust_code", None)  # a run folder cannot vouch for a model
    return overrides.with_public_names(settings)


def _origin(own_file: str | None, changes: Sequence[Override]) -> str | None:
    """Return the folder of `own_file`, if that may be a run's settings, used on the same data."""
    if own_file is None or any(one.key_or_group == "data.path" for one in changes):
        return None
    folder, name = os.path.split(public_name(own_file))
    return (folder or ".") if name == "config.yaml" and not is_web(folder) else None


def _find_folder(name: str) -> Path:
    folder = Path(name).expanduser().resolve()
    if not folder.is_dir():
        raise InputError(f"--config-dir: there is no folder {name}.")
    return folder


def _store_configs(given: dict[str, Any]) -> None:
    """Register the configs that conf/config.yaml names and that have no file in conf/."""
    store = ConfigStore.instance()
    store.store("declared", overrides.literal(Config().to_dict()))
    store.store("given", overrides.literal(given))
    for group in ("embed", "graph", "propagate"):
        for name in get_args(catalogue()[f"{group}.name"].kind):
            store.store(name, {"name": name}, group)


def _check_options(group: str, names: Any, known: list[str]) -> None:
    for name in names:
        if isinstance(name, str) and name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {group}={close[0]}? " if close else ""
            if name == "optuna":
                hint = 'It comes with the `sweep` extra: pip install ".[sweep]". '
            raise InputError(f"There is no {group}={name}. {hint}Known: {', '.join(known)}.")
