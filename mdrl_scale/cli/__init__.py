"""The `mdrl-scale` command: turn its arguments into a checked config, and start a job or a sweep.

Hydra is used in this package and nowhere else. It is imported late, so that `--help` is quick.
"""

from collections.abc import Sequence

from mdrl_scale.cli.usage import make_parser
from mdrl_scale.launch.output import config_as_yaml
from mdrl_scale.launch.request import Request
from mdrl_scale.launch.signals import Signals, handle
from mdrl_scale.launch.start import end_early, start


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command with `arguments`, or else with `sys.argv`, and return its exit status."""
    signals = Signals()
    handle(signals)
    options = make_parser().parse_intermixed_args(arguments)
    try:
        from mdrl_scale.cli.compose import Composition, checked_config, refusing_hydra_errors
        from mdrl_scale.cli.multirun import multirun

        with refusing_hydra_errors():
            composition = Composition(
                options.settings, options.multirun, options.config, options.config_dir
            )
        if options.cfg:
            print(config_as_yaml(checked_config(composition.values)))
            return 0
        if options.multirun:
            return multirun(composition, signals)
        request = Request(checked_config(composition.values), origin=composition.origin)
        return start(request, signals)
    except (Exception, KeyboardInterrupt) as error:
        return end_early(error)
