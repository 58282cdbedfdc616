"""The journal of live answers, through crashes, full disks and rivals."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from mdrl_scale.errors import InputError
from mdrl_scale.labels.reviews.journal import Entry, Journal, read_entries, standing


def entry(key, label="a", who="ann", **cells):
    return Entry(key, who, "2027-01-01T00:00:00Z", "7", "label_next", label, **cells)


def test_a_file_that_is_cut_at_any_byte_keeps_its_whole_lines_and_takes_more(tmp_path):
    entries = [entry("1", "é\n\u2028"), entry("2")]
    journal = Journal(tmp_path)
    assert all(map(journal.append, entries))
    journal.close()
    whole = journal.path.read_bytes()
    for size in range(0, len(whole) + 1):
        journal.path.write_bytes(whole[:size])
        expected = entries[: whole[: size + 1].count(b"\n")]
        assert read_entries(journal.path) == expected
        again = Journal(tmp_path)
        again.append(entry("3"))
        again.close()
        assert read_entries(journal.path) == again.entries == [*expected, entry("3")]


def test_an_append_that_fails_stores_nothing_and_may_be_sent_again(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    journal = Journal(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "fsync", full)
        journal.append(entry("1"))
    assert journal.entries == read_entries(journal.path) == []
    assert journal.append(entry("1")) and read_entries(journal.path) == [entry("1")]


def test_threads_store_each_key_once_and_a_second_writer_is_refused(tmp_path):
    journal = Journal(tmp_path)
    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(journal.append, [entry(str(n // 4)) for n in range(200)])) == 50
        assert read_entries(journal.path) == journal.entries
        with pytest.raises(InputError, match="Another server"):
            Journal(tmp_path)
        threads.submit(journal.close).result()
    assert not Journal(tmp_path).append(entry("0"))


def test_the_first_format_opens_past_a_damaged_line_and_a_later_one_is_refused(tmp_path, caplog):
    line = '{"format": 1, "key": "1", "who": "ann", "time": "2027-01-01T00:00:00Z", "id": "7", '
    line += '"reason": "label_next", "label": "a", "new": 0}\n'
    (path := tmp_path / "live.jsonl").write_text("\0\0\n" + line)
    assert read_entries(path) == [entry("1")] and "Line 1 of" in caplog.text
    path.write_text(line.replace('"format": 1', '"format": 2'))
    with pytest.raises(InputError, match="Upgrade"):
        read_entries(path)


def test_only_the_same_person_and_question_replace_an_answer_and_an_undo_restores_it():
    first, ben, second = entry("1"), entry("2", who="ben"), entry("3", "b")
    settling = replace(entry("4"), reason="conflict")
    assert standing([first, ben, second, settling]) == [ben, second, settling]
    assert standing([first, ben, second, entry("5", None, undoes="3")]) == [first, ben]
