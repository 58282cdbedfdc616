"""Keep a local folder in step with a run folder at an address.

A job works in the local folder. It pulls before it starts, and pushes once it has finished.
"""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mdrl_scale.config.addresses import LOCAL_ONLY
from mdrl_scale.config.llm import FOLDER as LLM_ANSWERS
from mdrl_scale.errors import MDRLError
from mdrl_scale.remote import blocks, stores
from mdrl_scale.remote.downloads import MARKER, each, own_files
from mdrl_scale.remote.stores import Info
from mdrl_scale.store import atomic_file, file_key, write_json
from mdrl_scale.store.atomic import PARTIAL_PREFIX

LOCK = f"{MARKER}.lock"
_RECORD = f"{MARKER}.synced"
_METRICS = "metrics.json"


class WorkingCopy:
    """A local folder and its address. Only one process at a time may use the local folder."""

    def __init__(self, folder: Path, address: str) -> None:
        self._folder, self._address = folder, address
        self._record = folder / _RECORD
        # By name, each file's version at the address and the hash of its copy, when they were equal
        self._synced: dict[str, list[str]] = {}
        self._owner = uuid.uuid4().hex[:12]
        with suppress(OSError, ValueError, LookupError, TypeError):
            record = json.loads(self._record.read_bytes())
            self._owner, self._synced = record["owner"], dict(record["files"])

    def pull(self) -> None:
        """Make the folder equal to the address. An LLM's answers that were not yet sent stay."""
        remote, local = self._remote(), self._local()
        for name in local.keys() - remote.keys() - {MARKER}:
            if name in self._synced or not name.startswith(f"{LLM_ANSWERS}/"):
                self._delete_local(name)
        earlier, self._synced = self._synced, {}

        def update(name: str) -> None:
            info, path = remote[name], self._folder / name
            version, key = earlier.get(name, ("", ""))
            is_ahead = name in local and name.startswith(f"{LLM_ANSWERS}/")
            if version != info.version or not (is_ahead or key == local.get(name)):
                self._download(name, info)
                key = file_key(path)
            os.utime(path, (info.modified, info.modified))  # it shows what a user changed later
            self._synced[name] = [info.version, key]

        each(update, remote)
        for top in {name.partition("/")[0] for name in remote} - remote.keys():
            os.utime(self._folder / top, (0, 0))  # or a folder of results would look edited
        self._save()

    def push(self) -> None:
        """Replace the files at the address by the folder's.

        They are first uploaded beside the earlier ones, which stay whole if that fails. The store
        then copies them into place. Meanwhile there is no `metrics.json`, and it comes back last.
        """
        local, staging = self._local(), f"{PARTIAL_PREFIX}{self._owner}"
        new = [name for name in local if name not in self._synced]
        replaced = [n for n, (_, key) in self._synced.items() if local.get(n, key) != key]
        outdated = [name for name in self._synced if name not in local]
        try:
            each(lambda name: self._upload(name, f"{staging}/{name}"), [*new, *replaced])
            with self._locked():
                self._check_unchanged([*new, *replaced, *outdated])
                self.delete(_METRICS)
                # Answers move from review.csv to a new name, so those must arrive first.
                for names in (new, replaced):
                    each(lambda name: self._place(staging, name), {*names} - {_METRICS})
                each(self.delete, outdated)
                self._upload(_METRICS, _METRICS)
                placed = {*new, *replaced}
                versions = {n: one.version for n, one in self._remote().items() if n in placed}
        finally:
            with suppress(MDRLError):
                each(lambda name: self.delete(f"{staging}/{name}"), self._list(staging))
        self._synced = {name: self._synced[name] for name in local.keys() - placed}
        self._synced |= {name: [version, local[name]] for name, version in versions.items()}
        self._save()

    def mark(self) -> None:
        """Send the folder's marker, which also shows early that the address can be written."""
        self._upload(MARKER, MARKER)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._call(name, lambda system, path: system.rm_file(path))

    def _check_unchanged(self, names: list[str]) -> None:
        """Refuse to overwrite another job's results, or answers that came while this job ran."""
        remote = self._remote()
        for name in (_METRICS, *names):
            now = remote[name].version if name in remote else None
            if now != self._synced.get(name, [None])[0]:
                raise MDRLError(
                    f"{self._address}/{name} changed while the job ran, so nothing was replaced "
                    "there. The same command takes up the change, and reuses its stages."
                )

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep jobs on other machines from replacing the results at the same time."""

        def take(system: Any, path: str) -> bytes:
            system.invalidate_cache()
            try:
                system.pipe_file(path, self._owner.encode(), mode="create")
            except OSError:
                if not system.exists(path):
                    raise
            return system.cat_file(path)

        if self._call(LOCK, take) != self._owner.encode():
            raise MDRLError(
                f"Another job is writing to {self._address}. Run the same command when it has "
                f"ended. If it was killed, first delete {self._address}/{LOCK}."
            )
        try:
            yield
        finally:
            with suppress(MDRLError):  # this folder's next job may take it over
                self.delete(LOCK)

    def _upload(self, name: str, target: str) -> None:
        self._call(target, lambda system, path: system.put_file(str(self._folder / name), path))

    def _place(self, staging: str, name: str) -> None:
        def copy(system: Any, path: str) -> None:
            try:
                system.cp_file(f"{path.removesuffix(name)}{staging}/{name}", path)
            except (NotImplementedError, FileNotFoundError):
                system.put_file(str(self._folder / name), path)

        self._call(name, copy)

    def _download(self, name: str, info: Info) -> None:
        address = f"{self._address}/{name}"
        with atomic_file(self._folder / name) as partial:
            with suppress(FileNotFoundError):
                stores.call(address, lambda system, path: system.get_file(path, str(partial)))
            now = stores.describe(address)
            if now is None or (now.version, partial.stat().st_size) != (info.version, info.size):
                raise blocks.changed(address)

    def _call(self, name: str, work: Any) -> Any:
        return stores.call(f"{self._address}/{name}", work, "write")

    def _list(self, folder: str) -> dict[str, Info]:
        return stores.listing(f"{self._address}/{folder}")

    def _remote(self) -> dict[str, Info]:
        found = stores.listing(self._address)
        return {name: found[name] for name in _shared(own_files(found))}

    def _local(self) -> dict[str, str]:
        """Return the hash of each of the folder's files that belongs at the address."""
        tops = [self._folder / name for name in _shared(os.listdir(self._folder))]
        files = [one for top in tops for one in (top, *top.rglob("*")) if one.is_file()]
        names = own_files(file.relative_to(self._folder).as_posix() for file in files)
        return {name: file_key(self._folder / name) for name in names}

    def _delete_local(self, name: str) -> None:
        (self._folder / name).unlink()
        with suppress(OSError):
            os.removedirs((self._folder / name).parent)

    def _save(self) -> None:
        write_json(self._record, {"owner": self._owner, "files": self._synced})


def _shared(names: list[str]) -> list[str]:
    return [name for name in names if name.partition("/")[0] not in (*LOCAL_ONLY, LOCK, _RECORD)]
