"""Sentences on what a run learnt from: listed classes, weak sources, an LLM and several people.

They serve the summary and the page, and take `known` metrics.
"""

from collections.abc import Iterator
from typing import Any

from mdrl_scale.report.wording import wording
from mdrl_scale.report.words import counted, number, percent, some_names
from mdrl_scale.text import printable

_MOST_SOURCES, _MOST_PAIRS = 3, 3  # that the summary names


def has_no_label(metrics: dict[str, Any]) -> bool:
    """Tell whether the run had a class list or weak labels, but no true label to be judged by."""
    data = metrics.get("data", {})
    return "listed" in data and not (data.get("labels") or any(data.get("labels_per_class", [])))


def without_labels(metrics: dict[str, Any]) -> Iterator[str]:
    """Name the classes that have no true label, unless no class has one."""
    names, words = metrics.get("data", {}).get("classes_without_labels"), wording(metrics)
    if names and not has_no_label(metrics):
        have = f"{words.groups} have" if names[1:] else f"{words.group} has"
        yield f"{len(names):,} {have} no labelled row yet: {some_names(names)}"


def weak_sources(metrics: dict[str, Any]) -> Iterator[str]:
    """Give a few sources one by one, and many in a line."""
    sources = metrics.get("weak_sources", [])
    if len(sources) <= _MOST_SOURCES:
        yield from map(_source, sources)
    else:
        used = [one for one in sources if one["votes"] and not one["ignored"]]
        silent = sum(not one["votes"] for one in sources)
        votes = sum(one["votes"] for one in used)
        right = sum(one["votes"] * one.get("estimated_precision", 0) for one in used)
        line = f"{len(used):,} of {len(sources):,} sources are used"
        if used:
            line += f", with {counted(votes, 'vote')}, an estimated {percent(right / votes)} right"
        parts = {"ignored as no help": len(sources) - len(used) - silent, "with no vote": silent}
        yield line + "".join(f"; {count:,} {what}" for what, count in parts.items() if count)
    if sources and has_no_label(metrics):
        yield "with no true label, that only says how well the votes agree with the model"


def llm(metrics: dict[str, Any]) -> Iterator[str]:
    """Say how many calls and tokens the LLM took."""
    if not (facts := metrics.get("llm")):
        return
    line = f"{counted(facts['calls'], 'call')} to {facts['model']} in this run"
    if facts["prompt_tokens"] or facts["completion_tokens"]:
        line += ", with {prompt_tokens:,} tokens in and {completion_tokens:,} out".format_map(facts)
    yield line
    others = {
        "answers reused from earlier runs": facts["reused"],
        "answers that named no class": facts["abstentions"],
        "failed calls": facts["failures"],
        "retries": facts["retries"],
    }
    if any(others.values()):
        yield "; ".join(f"{what}: {count:,}" for what, count in others.items() if count)


def agreement(metrics: dict[str, Any]) -> Iterator[str]:
    """Say how well the files of answers agree, the worst pair first."""
    pairs = least_agreed_first(metrics)
    for pair in pairs[:_MOST_PAIRS]:
        files = " and ".join(printable(name, 60) for name in pair["files"])
        kappa = f" (Cohen's kappa {number(pair['kappa'])})" if "kappa" in pair else ""
        rows = counted(pair["rows"], "row")
        yield f"{files} agree on {percent(pair['agreement'])} of {rows}{kappa}"
    if len(pairs) > _MOST_PAIRS:
        yield f"report.html has {counted(len(pairs) - _MOST_PAIRS, 'more pair')} of files"


def least_agreed_first(metrics: dict[str, Any]) -> list[dict[str, Any]]:
    return sorted(metrics.get("agreement", []), key=lambda pair: pair["agreement"])


def _source(source: dict[str, Any]) -> str:
    name = f"'{printable(source['name'], 40)}'"
    if not source["votes"]:
        return f"{name} never votes"
    right = f"an estimated {percent(source.get('estimated_precision'))} right"
    ignored = ", and is ignored as no help" * source["ignored"]
    return f"{name} votes on {percent(source['coverage'])} of the rows, {right}{ignored}"
