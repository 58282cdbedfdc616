"""`kernel`: numba's `njit`, with a cache that suits shared and read-only installs.

Each cache file is named by all that its code depends on, and carries a checksum.
"""

import contextlib
import getpass
import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

from mdrl_scale.store.atomic import atomic_file


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function that releases the GIL. Use as `@kernel` or `@kernel(parallel=True)`."""
    if function is None:
        return lambda function: kernel(function, **options)
    dispatcher: Any = numba.njit(**{"nogil": True, "error_model": "numpy", **options})(function)
    # numba has no public way to replace its cache. Tried with numba 0.68, `cache=True`
    # - fails every later run once a file is truncated, and fails the job on a full quota;
    # - runs stale code after a helper in another file has changed, as in an upgrade;
    # - numbers its files, so ranks that compile at the same moment can load each other's code.
    # Its locators and NUMBA_CACHE_DIR only choose the folder.
    dispatcher._cache = _KernelCache(function)
    return dispatcher


def cache_folders() -> Iterator[Path]:
    """Yield the folders in which kernels are sought. A new one goes in the first writable one."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "mdrl_scale")
        return
    yield Path(__file__).parent / "__pycache__" / "kernels"
    with contextlib.suppress(RuntimeError):  # no home folder
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mdrl_scale")
    with contextlib.suppress(OSError, KeyError, AttributeError):
        private = Path(tempfile.gettempdir(), f"mdrl_scale-{getpass.getuser()}")
        private.mkdir(mode=0o700, exist_ok=True)
        # These files are code, so a folder that another user could fill is never read.
        if private.lstat().st_uid == os.getuid() and not private.lstat().st_mode & 0o077:
            yield private


class _KernelCache(caching.NullCache):
    def __init__(self, function: Any) -> None:
        self.function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        name = self._file_name(sig, target_context.codegen())
        for folder in cache_folders():
            with contextlib.suppress(OSError):
                content = (folder / name).read_bytes()
                if hashlib.sha256(content[32:]).digest() == content[:32]:
                    parts = serialize.pickle.loads(content[32:])
                    return compiler.CompileResult._rebuild(target_context, *parts)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        content = serialize.dumps(cres._reduce())
        for folder in cache_folders():
            with contextlib.suppress(OSError):
                with atomic_file(folder / self._file_name(sig, cres.codegen)) as partial:
                    partial.write_bytes(hashlib.sha256(content).digest() + content)
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        cells = [cell.cell_contents for cell in self.function.__closure__ or ()]
        facts = (
            self.function.__qualname__,
            str(signature),
            cells,
            codegen.magic_tuple(),  # the CPU's name and features
            numba.__version__,
            numba.config.BOUNDSCHECK,  # type: ignore[attr-defined]
            sys.version,
            self._sources,
        )
        return f"{self.function.__name__}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}"

    @cached_property
    def _sources(self) -> list[str]:
        """The digests of the kernel's file and of the files of the compiled helpers it imports."""
        functions = [self.function]
        for value in self.function.__globals__.values():
            if type(value).__module__.startswith("numba") and hasattr(value, "__wrapped__"):
                functions.append(value.__wrapped__)
        files = {Path(inspect.getfile(function)) for function in functions}
        return sorted(
            hashlib.sha256(file.read_bytes()).hexdigest() if file.exists() else str(os.urandom(8))
            for file in files
        )
