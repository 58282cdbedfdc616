import io
import logging
import sys

import pytest

from mdrl_scale.config import Config
from mdrl_scale.report.outcome import Outcome
from mdrl_scale.report.terminal import BatchLog
from mdrl_scale.report.watch import watching
from mdrl_scale.runtime.job import Job, log
from tests.support.outcomes import full_outcome

CONFIG = Config.from_dict({"output": "run1", "wandb": {"mode": "disabled"}})
AWKWARD = "[/bold] :cat: {x} %s \x1b]0;title\x07"
SPELT_OUT = r"[/bold] :cat: {x} %s \x1b]0;title\x07"


class Tty(io.StringIO):
    def isatty(self):
        return True


def summary(outcome, capsys):
    with watching(CONFIG) as watcher:
        watcher.finish(outcome)
    return capsys.readouterr().out


def test_summary_says_what_was_read_chosen_and_found(capsys):
    outcome = full_outcome()
    outcome.metrics.update(device_name="NVIDIA H100", ranks=8)
    printed = summary(outcome, capsys)
    for words in (
        "Device    NVIDIA H100, 8 ranks",
        "10,000,000 rows, 64 features, 60 labels in 3 classes",
        "cat (20), dog (20), fox (20)",
        "filled with the median",
        "92.0%  harmonic, learned",
        "92.5% estimated from held-out labels (95% interval 87.1% to 96.3%)",
        "93.1% against the true labels",
        "The graph has two parts. Raise graph.k.",
        "53.8 s (data 1.5 s",
        "run1: predictions.parquet",
    ):
        assert words in printed


def test_summary_stays_short_with_many_classes(capsys):
    printed = summary(full_outcome([f"class {n}" for n in range(1000)]), capsys)
    assert "20 labels a class" in printed
    assert len(printed) < 1000


@pytest.mark.parametrize("text", ["one\ntwo", ["one", "two"]])
def test_summary_of_a_task_with_only_text(text, capsys):
    metrics = dict.fromkeys(full_outcome().metrics) | {"accuracy": float("nan"), "text": text}
    assert summary(Outcome(metrics), capsys) == "one\ntwo\n"


def test_summary_spells_out_control_codes_even_in_an_ascii_locale(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", stream)
    with watching(CONFIG) as watcher:
        watcher.finish(full_outcome(["\x1b[2J", "été", "a\nb"]))
    assert rb"\x1b[2J (20), \xe9t\xe9 (20), a\nb (20)" in stream.buffer.getvalue()


def test_batch_log_is_throttled_and_names_nested_work():
    now, stream = 0, io.StringIO()
    batch = BatchLog(stream, clock=lambda: now)
    with batch.progress("Quick", 10) as advance:
        advance(10)
    with batch.progress("Round", None), batch.progress("Training", 40) as advance:
        for _ in range(40):
            now += 1
            advance(1)
    assert [line[9:] for line in stream.getvalue().splitlines()] == [
        "Round > Training: 15 of 40, about 25.0 s left",
        "Round > Training: 30 of 40, about 10.0 s left",
        "Round > Training: done in 40.0 s",
    ]


def test_terminal_shows_nested_bars_and_users_text_as_text(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Tty())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "150")
    with (
        pytest.raises(KeyboardInterrupt),
        watching(CONFIG) as watcher,
        watcher.progress(AWKWARD, None),
        watcher.progress("Training", 4) as advance,
    ):
        advance(2)
        Job().warn(AWKWARD, "Mend it.")
        with watcher.progress("Batch", 1):
            raise KeyboardInterrupt
    shown = terminal.getvalue()
    assert f"Warning: {SPELT_OUT} Mend it." in shown
    assert shown.count(SPELT_OUT) > 1
    assert "  Training" in shown
    assert "50%" in shown
    assert "\x07" not in shown
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")  # the cursor is back


def test_messages_appear_once_and_logging_is_left_as_found(capsys):
    before = (list(log.handlers), log.level, log.propagate)
    logging.root.addHandler(root_handler := logging.StreamHandler())
    try:
        with watching(CONFIG):
            log.info("%s", AWKWARD + "\n.csv")
    finally:
        logging.root.removeHandler(root_handler)
    assert capsys.readouterr().err[9:] == SPELT_OUT + "\\n.csv\n"
    assert (log.handlers, log.level, log.propagate) == before
