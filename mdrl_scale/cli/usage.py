"""The command's options, and the text of `--help`."""

import argparse
import re
import textwrap
from typing import NoReturn

from mdrl_scale import __version__
from mdrl_scale.cli.catalogue import catalogue
from mdrl_scale.config.addresses import redacted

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


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(redacted(message))  # it quotes the arguments


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="mdrl-scale",
        description=_INTRODUCTION,
        epilog=_list_of_settings().replace("%(", "%%("),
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


def _list_of_settings() -> str:
    listing = ["settings, with their defaults:"]
    for key, entry in catalogue().items():
        words = entry.help.replace("`", "")
        if entry.allowed.startswith("one of"):
            words += f" O{entry.allowed[1:]}."
        option = re.sub(r"^(embed|graph|propagate)\.name$", r"\1", key)
        head = f"  {option}={entry.shown_default} ".ljust(34)
        listing.append(textwrap.fill(words, 100, initial_indent=head, subsequent_indent=" " * 34))
    return "\n".join(listing)
