"""Read offline W&B runs back. The client has no reader: its log is in LevelDB's record format."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

_FILE_HEADER, _FRAME_HEADER, _BLOCK = 7, 7, 32_768
_WHOLE, _LAST = 1, 4


@dataclass
class OfflineRun:
    folder: Path
    records: list

    def of(self, kind):
        return [getattr(r, kind) for r in self.records if r.WhichOneof("record_type") == kind]

    @property
    def run(self):
        return self.of("run")[0]

    @property
    def config(self):
        return _values(self.run.config.update)

    @property
    def history(self):
        return [_values(row.item) for row in self.of("history")]

    @property
    def latest(self):
        return {name: value for row in self.history for name, value in row.items()}

    @property
    def exit_code(self):
        return self.of("exit")[0].exit_code

    def media(self, name) -> Path:
        (path,) = (self.folder / "files" / "media").glob(f"*/{name}_[0-9]*")
        return path

    def table(self, name):
        table = json.loads(self.media(name).read_bytes())
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def offline_runs(output: Path) -> list[OfflineRun]:
    """The runs under an output folder, oldest first."""
    files = sorted(output.glob("wandb/offline-run-*/run-*.wandb"), key=lambda f: f.stat().st_mtime)
    return [OfflineRun(file.parent, list(_records(file.read_bytes()))) for file in files]


def _records(content: bytes):
    from wandb.proto.wandb_internal_pb2 import Record

    at, pending = _FILE_HEADER, b""
    while at + _FRAME_HEADER <= len(content):
        if -at % _BLOCK < _FRAME_HEADER:
            at += -at % _BLOCK
        _, length, kind = struct.unpack_from("<IHB", content, at)
        at += _FRAME_HEADER + length
        pending += content[at - length : at]
        if kind in (_WHOLE, _LAST):
            yield Record.FromString(pending)
            pending = b""


def _values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}
