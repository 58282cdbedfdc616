"""`-m`: let Hydra's sweeper propose the trials of a sweep, and its launcher start them."""

import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from mdrl_scale.cli.compose import (
    CONF,
    VERSION_BASE,
    Composition,
    checked_config,
    plain_values,
    refusing_hydra_errors,
)
from mdrl_scale.cli.overrides import quote
from mdrl_scale.config.addresses import is_address
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.launch.signals import Signals
from mdrl_scale.runtime.environment import restoring
from mdrl_scale.sweep import run_sweep
from mdrl_scale.sweep.trial import Sweep


def multirun(composition: Composition, signals: Signals) -> int:
    """Run the sweep that the command line describes, and return the exit status."""
    _check_shared_settings(composition)
    if is_address(composition.hydra.sweep.dir):
        raise InputError(
            "A sweep needs a local or shared folder in output=, though its data may be at an "
            "address. Afterwards, run the best trial again with the address for its output."
        )
    folder = Path(composition.hydra.sweep.dir).expanduser()
    arguments = ["--multirun", *composition.lines, f"hydra.sweep.dir={quote(str(folder))}"]
    arguments += _presets(composition)
    if composition.own_folder:
        arguments.append(f"--config-dir={composition.own_folder}")
    return run_sweep(folder, partial(_run_trials, arguments), signals, composition.origin)


def _check_shared_settings(composition: Composition) -> None:
    """Refuse what is wrong for every trial. A wrong swept value fails only its own trials."""
    swept = [one.key_or_group for one in composition.overrides if one.is_sweep_override()]
    try:
        checked_config(composition.values)
    except InputError as error:
        if not any(re.search(rf"\b{re.escape(key)}=", str(error)) for key in swept):
            raise


def _presets(composition: Composition) -> Iterator[str]:
    """Yield the overrides that bring in our settings for the chosen launcher and sweeper."""
    settings = composition.hydra
    for kind in ("launcher", "sweeper"):
        chosen = settings.runtime.choices[f"hydra/{kind}"]
        if chosen in composition.options(kind):
            yield f"{kind}={chosen}"
    if settings.runtime.choices["hydra/launcher"] == "submitit_slurm":
        # The plugin's schema lacks this key of submitit's, so no file of conf/ can set it.
        flags = ["--kill-on-bad-exit", *settings.launcher.get("srun_args", [])]
        listed = ",".join(quote(str(flag)) for flag in flags)
        yield f"++hydra.launcher.srun_args=[{listed}]"
    # Seeded, the same command proposes the same trials, and so resumes. Not all samplers have one.
    if OmegaConf.select(settings, "sweeper.sampler.seed", default="absent") is None:
        yield "hydra.sweeper.sampler.seed=0"


def _run_trials(arguments: list[str], sweep: Sweep) -> None:
    """Call `hydra.main`, which is Hydra's only public way to sweep and reads `sys.argv`."""
    run = hydra.main(str(CONF), "config", VERSION_BASE)(partial(_run_trial, sweep))
    typed, sys.argv = sys.argv, ["mdrl-scale", *arguments]
    try:
        with refusing_hydra_errors(), restoring(["HYDRA_FULL_ERROR"]):
            os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra would print an error itself, and exit
            run()
    except MDRLError:
        raise
    except (ValueError, RuntimeError) as error:
        # From Optuna when no trial finished, or from submitit when SLURM refused or lost a job.
        raise MDRLError(f"The sweep stopped: {error}") from None
    finally:
        sys.argv = typed


def _run_trial(sweep: Sweep, composed: DictConfig) -> float | None:
    """Run one trial for Hydra's launcher, here or in a SLURM job. Optuna maximises the result."""
    return sweep.run_trial(HydraConfig.get().job.num, plain_values(composed), checked_config)
