"""Write the settings page from the settings' declarations. Run it with `make settings`."""

from itertools import groupby
from pathlib import Path

from mdrl_scale.cli.catalogue import catalogue

PAGE = Path(__file__).parent / "reference/settings.md"
INTRODUCTION = """\
# Settings

<!-- Written by `make settings` from mdrl_scale/config. Edit the declarations there. -->

Give a setting as `KEY=VALUE`. `embed=mdrl` is short for `embed.name=mdrl`, and likewise `graph` and
`propagate`. A misspelt key or a value out of range is refused at once, with exit status 2.

| To | Write |
|---|---|
| List the settings | `mdrl-scale --help` |
| See the settings that a command would use | `mdrl-scale ... --cfg job` |
| Start from a file, or repeat a run | `mdrl-scale --config run1/config.yaml seed=1 output=run2` |
| Use a preset of `conf/experiment` | `experiment=quick`, `experiment=embeddings` |
| Use your own Hydra preset, `mine/experiment/big.yaml` | `--config-dir mine experiment=big` |
| Give a list | `"data.labels=[first.csv,second.csv]"` |
| Give a mapping | `"class_shares={healthy:0.9,ill:0.1}"` |
| Give one key of a mapping | `embed.encoder._target_=my_package.MyEncoder` |
| Unset a setting | `data.id=` |

## Paths and column names

Quote them for your shell only: `data.path="données [v2], final.csv"`, `data.label='a=b'`. Text
stays as typed, so a column may be called `2024`, `007`, `null` or `${x}`. References such as
`${seed}` work in a preset's YAML, and not in text on the command line.

A comma separates choices only under `-m`, and never in `output`, `cache` or the name of a file that
exists. To keep one in a list or under `-m`, quote the item again: `"data.label='kind, coarse'"`.
"""


def page() -> str:
    lines = [INTRODUCTION]
    entries = sorted(catalogue().values(), key=lambda entry: "." in entry.key)
    for group, members in groupby(entries, key=lambda entry: entry.key.rpartition(".")[0]):
        lines += [f"## `{group}`" if group else "## The job", ""]
        lines += ["| Setting | Default | Values | Meaning |", "|---|---|---|---|"]
        for entry in members:
            cells = f"`{entry.key}`", f"`{entry.shown_default}`", entry.allowed, entry.help
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
