"""The `mdrl-scale` command. Hydra composes the settings here, and is used nowhere else."""

import argparse
import difflib
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, get_args

from mdrl_scale import __version__
from mdrl_scale.config import Config
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.launch import overrides
from mdrl_scale.launch.catalogue import catalogue
from mdrl_scale.launch.output import MARKER
from mdrl_scale.launch.request import Request
from mdrl_scale.launch.signals import Signals, handle
from mdrl_scale.launch.start import end_early, start
from mdrl_scale.launch.sweep import run_sweep
from mdrl_scale.launch.trial import Sweep

_INTRODUCTION = """\
A few labels in, a label for every row out.

  mdrl-scale                                    the demo
  mdrl-scale data.path=rows.csv data.label=species data.id=sample output=run1
  mdrl-scale data.path=tickets.csv data.text=body data.label=intent
  mdrl-scale data.path=photos data.label=folder
  mdrl-scale ... data.target=regression         or multilabel, for several labels a row
  mdrl-scale data.edges=edges.csv data.labels=labels.csv
  mdrl-scale task=cluster data.path=rows.csv
  mdrl-scale ... embed=mdrl graph=knn graph.k=15 propagate=centred trainer.devices=2
  mdrl-scale -m ... propagate=harmonic,centred graph.k=10,20 output=sweep1
  mdrl-scale task=predict model=run1 data.path=new.csv output=run2
  mdrl-scale task=doctor                        what is installed and visible"""


def main(arguments: Sequence[str] | None = None) -> int:
    signals = Signals()
    handle(signals)
    options = _parser().parse_intermixed_args(arguments)
    try:
        with _refusing():
            hydra = _hydra(options.config_dir, options.config)
            lines = _translate(hydra, options.settings, options.multirun)
            composed = _compose(hydra, lines, options.multirun)
            values = _plain(composed)
        if options.cfg:
            import yaml

            print(yaml.safe_dump(_check(values).to_dict(), sort_keys=False, allow_unicode=True))
            return 0
        if not options.multirun:
            return start(Request(_check(values)), signals)
        _check_sweep(values, [_parse(line, hydra.config_loader) for line in lines])
        folder = Path(composed.hydra.sweep.dir).expanduser()
        lines += [f"hydra.sweep.dir={overrides.quote(str(folder))}", *_presets(hydra, composed)]
        return run_sweep(folder, partial(_run_trials, hydra, lines), signals)
    except (Exception, KeyboardInterrupt) as error:
        return end_early(error)


def _parser() -> argparse.ArgumentParser:
    listing = ["settings, with their defaults:"]
    for key, entry in catalogue().items():
        words = entry.help.replace("`", "")
        if entry.allowed.startswith("one of"):
            words += f" O{entry.allowed[1:]}."
        option = re.sub(r"^(embed|graph|propagate)\.name$", r"\1", key)
        head = f"  {option}={entry.shown_default} ".ljust(34)
        listing.append(textwrap.fill(words, 100, initial_indent=head, subsequent_indent=" " * 34))
    parser = argparse.ArgumentParser(
        prog="mdrl-scale",
        description=_INTRODUCTION,
        epilog="\n".join(listing).replace("%(", "%%("),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("settings", nargs="*", metavar="KEY=VALUE", help="a setting, or experiment=NAME")
    add("-m", "--multirun", action="store_true", help="sweep: a trial for each comma's choice")
    add("--config", metavar="FILE", help="start from these settings, such as a run's config.yaml")
    add("-cd", "--config-dir", metavar="FOLDER", help="your own config groups, as experiment/")
    add("-c", "--cfg", choices=["job"], help="print the settings, and do not run")
    add("--version", action="version", version=f"mdrl-scale {__version__}")
    return parser


def _hydra(own_folder: str | None, own_file: str | None) -> Any:
    """Hydra with no `@hydra.main`, which would make folders and set up logging for every run."""
    import yaml
    from hydra import version
    from hydra._internal.hydra import Hydra
    from hydra._internal.utils import create_config_search_path
    from hydra.core.config_search_path import SearchPathQuery
    from hydra.core.config_store import ConfigStore
    from hydra.core.global_hydra import GlobalHydra

    given: Any = {}
    if own_file is not None:
        try:
            given = yaml.safe_load(Path(own_file).expanduser().read_bytes()) or {}
        except OSError as error:
            raise InputError(f"Cannot read {own_file}: {error.strerror}.") from None
        if not isinstance(given, dict):
            raise InputError(f"{own_file} must hold settings, as a run's config.yaml does.")
        if Path(own_file).expanduser().with_name(MARKER).exists():
            given.pop("trust_code", None)  # a run folder cannot vouch for a model
    ConfigStore.instance().store("declared", overrides.literal(Config().to_dict()))
    ConfigStore.instance().store("given", overrides.literal(given))
    for group in ("embed", "graph", "propagate"):
        for name in get_args(catalogue()[f"{group}.name"].kind):
            ConfigStore.instance().store(name, {"name": name}, group)

    package = Path(__file__).parent  # a wheel has conf/ inside the package, a checkout beside it
    conf = package / "conf" if (package / "conf").is_dir() else package.parent / "conf"
    search_path = create_config_search_path(f"file://{conf}")
    if own_folder is not None:
        folder = Path(own_folder).expanduser().resolve()
        if not folder.is_dir():
            raise InputError(f"--config-dir: there is no folder {own_folder}.")
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery("schema"))
    version.setbase("1.3")
    GlobalHydra.instance().clear()
    return Hydra.create_main_hydra2("mdrl-scale", search_path)


def _translate(hydra: Any, arguments: list[str], sweeping: bool) -> list[str]:
    from hydra.errors import OverrideParseException

    loader = hydra.config_loader
    groups, lines = loader.list_groups(""), []
    for argument in arguments:
        lines.append(overrides.translate(argument, groups, sweeping=sweeping))
        try:
            parsed = _parse(lines[-1], loader)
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
            _check_options(key, names, loader.get_group_options(key))
    return lines


def _check_options(group: str, names: Any, known: list[str]) -> None:
    for name in names:
        if isinstance(name, str) and name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {group}={close[0]}? " if close else ""
            if name == "optuna":
                hint = 'It comes with the `sweep` extra: pip install ".[sweep]". '
            raise InputError(f"There is no {group}={name}. {hint}Known: {', '.join(known)}.")


def _parse(line: str, loader: Any) -> Any:
    from hydra.core.override_parser.overrides_parser import OverridesParser

    return OverridesParser.create(loader).parse_overrides([line])[0]


def _compose(hydra: Any, lines: list[str], sweeping: bool) -> Any:
    from hydra.types import RunMode

    return hydra.compose_config("config", lines, RunMode.MULTIRUN if sweeping else RunMode.RUN)


def _plain(composed: Any) -> dict[str, Any]:
    from omegaconf import OmegaConf

    settings = OmegaConf.masked_copy(composed, [key for key in composed if key != "hydra"])
    return OmegaConf.to_container(settings, resolve=True)  # type: ignore[return-value]


def _check(values: dict[str, Any]) -> Config:
    return Config.from_dict(overrides.with_mappings(values))


@contextmanager
def _refusing() -> Iterator[None]:
    """Hydra's complaints about the user's settings are refusals too."""
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException
    from yaml import YAMLError

    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        causes = (str(e).split("Config search path")[0] for e in (error, error.__cause__) if e)
        raise InputError(" ".join(" ".join(causes).split())) from None


def _check_sweep(values: dict[str, Any], parsed: list[Any]) -> None:
    """Refuse what is wrong for every trial. A wrong swept value fails only its own trials."""
    swept = [override.key_or_group for override in parsed if override.is_sweep_override()]
    try:
        _check(values)
    except InputError as error:
        if not any(re.search(rf"\b{re.escape(key)}=", str(error)) for key in swept):
            raise


def _presets(hydra: Any, composed: Any) -> Iterator[str]:
    """Overrides that bring in our settings for the launcher and the sweeper that were chosen."""
    from omegaconf import OmegaConf

    for kind in ("launcher", "sweeper"):
        chosen = composed.hydra.runtime.choices[f"hydra/{kind}"]
        if chosen in hydra.config_loader.get_group_options(kind):
            yield f"{kind}={chosen}"
    if composed.hydra.runtime.choices["hydra/launcher"] == "submitit_slurm":
        # The plugin's schema lacks this key of submitit's, so no file of conf/ can set it.
        flags = ["--kill-on-bad-exit", *composed.hydra.launcher.get("srun_args", [])]
        listed = ",".join(overrides.quote(str(flag)) for flag in flags)
        yield f"++hydra.launcher.srun_args=[{listed}]"
    # Seeded, the same command proposes the same trials, and so resumes. Not all samplers have one.
    if OmegaConf.select(composed, "hydra.sweeper.sampler.seed", default="absent") is None:
        yield "hydra.sweeper.sampler.seed=0"


def _run_trials(hydra: Any, lines: list[str], sweep: Sweep) -> None:
    try:
        with _refusing():
            hydra.multirun("config", partial(_run_trial, sweep), [*lines, "hydra.mode=MULTIRUN"])
    except (ValueError, RuntimeError) as error:
        if isinstance(error, MDRLError):
            raise
        # From Optuna when no trial finished, or from submitit when SLURM refused or lost a job.
        raise MDRLError(f"The sweep stopped: {error}") from None


def _run_trial(sweep: Sweep, composed: Any) -> float | None:
    """What Hydra's launcher calls, here or in a SLURM job. Optuna maximises the result."""
    from hydra.core.hydra_config import HydraConfig

    return sweep.run_trial(HydraConfig.get().job.num, _plain(composed), _check)
