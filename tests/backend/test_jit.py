"""The kernel cache. Each `load` stands for a new process: a new dispatcher, and the same files."""

import importlib.util
import os
import tempfile

import pytest
from numba.core.codegen import JITCPUCodegen

from mdrl_scale.backend import jit


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("sys.dont_write_bytecode", True)

    def load(factor=2):
        """Whether the kernel came from the cache."""
        path = tmp_path / "scaling.py"
        header = f"from mdrl_scale.backend.jit import kernel\nFACTOR = {factor}\n"
        path.write_text(f"{header}@kernel\ndef scale(x):\n    return FACTOR * x\n")
        module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("m", path))
        module.__spec__.loader.exec_module(module)
        monkeypatch.setitem(os.sys.modules, "m", module)
        assert module.scale(21) == 21 * factor
        return bool(module.scale.stats.cache_hits)

    return load


def test_a_second_run_does_not_compile_but_changed_source_does(load):
    assert [load(), load(), load(3), load(3)] == [False, True, False, True]


def test_each_cpu_has_its_own_code(load, monkeypatch):
    assert not load()
    with monkeypatch.context() as other_node:
        other_node.setattr(JITCPUCodegen, "magic_tuple", lambda self: ("x86_64", "other", ""))
        assert [load(), load()] == [False, True]
    assert load()


def test_a_damaged_file_is_replaced(load, tmp_path):
    load()
    (file,) = (tmp_path / "cache" / "mdrl_scale").iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert [load(), load()] == [False, True]


def test_a_read_only_install_falls_back_and_at_worst_compiles(load, tmp_path, monkeypatch):
    blocked = tmp_path / "file"  # nothing can be made under a file, even by root
    blocked.touch()
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setattr(jit, "__file__", str(blocked / "jit.py"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert [load(), load()] == [False, True]
    next(tmp_path.glob("mdrl_scale-*")).chmod(0o777)  # others could now plant code there
    assert [load(), load()] == [False, False]
