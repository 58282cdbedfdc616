"""Every link, setting and import path that the manual names exists."""

import pkgutil
import re
import shlex

import pytest

from mdrl_scale.cli.catalogue import catalogue
from tests.docs.manual import commands
from tests.support.command import ROOT

MANUAL = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]
LAUNCHERS = ("mdrl-scale", "sbatch", "srun", "torchrun")
GROUPS = {key.partition(".")[0] for key in catalogue() if "." in key}
NOT_SETTINGS = {"accept.guaranteed", "graph.npz", "review.csv", "review.html"}


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text("utf-8"), flags=re.S | re.M)


def anchors(path):
    """Return the anchors that GitHub gives the page's headings."""
    headings = re.findall("^#+ (.*)", prose(path), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Yield the file and the anchor of each relative link."""
    path = ROOT / page
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path)):
        yield (path.parent / target).resolve() if target else path, anchor


def is_setting(key):
    shorthands = {"embed", "graph", "propagate", "experiment"}
    return key in catalogue() or key in shorthands or key.startswith(("hydra", "embed.encoder."))


@pytest.mark.parametrize("page", [*MANUAL, "CHANGELOG.md"])
def test_links_and_anchors_resolve(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path), path


def test_the_index_lists_every_page():
    listed = {path for path, _ in links("docs/README.md")}
    assert {ROOT / page for page in MANUAL if not page.endswith("README.md")} <= listed


@pytest.mark.parametrize("page", MANUAL)
def test_settings_exist(page):
    spans = re.findall("`([^`]+)`", prose(ROOT / page))
    lines = commands(page, *LAUNCHERS) + [span for span in spans if span.startswith(LAUNCHERS)]
    words = [word for line in lines for word in shlex.split(line, comments=True)]
    keys = {word.partition("=")[0].lstrip("+") for word in words if re.match(r"[^-].*=", word)}
    # Outside a command, `name=value` may be Python, so only the dotted keys are checked there.
    dotted = rf"(?<![\w./])(?:{'|'.join(GROUPS)})\.[\w.]+"
    keys |= set(re.findall(dotted, " ".join(spans))) - NOT_SETTINGS
    assert [key for key in keys if not is_setting(key)] == []


@pytest.mark.parametrize("page", MANUAL)
def test_import_paths_exist(page):
    text = (ROOT / page).read_text("utf-8")
    paths = re.findall(r"\bmdrl_scale(?:\.\w+)+", text)
    for module, names in re.findall(r"^from (mdrl_scale\S*) import (\([^)]*|.*)", text, re.M):
        paths += [f"{module}.{name}" for name in re.findall(r"\w+", names)]
    for path in paths:
        pkgutil.resolve_name(path)
