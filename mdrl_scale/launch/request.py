"""What a parent sends to a worker so that it can run a job without Hydra."""

import dataclasses
import json
from dataclasses import dataclass

from mdrl_scale.config import Config


@dataclass(frozen=True)
class Request:
    config: Config
    sweep: str | None = None  # the name of the sweep that this job is a trial of
    error_file: str | None = None  # where a failure's message is left for the sweep's table
    origin: str | None = None  # the folder of a run that this job repeats with other settings

    def to_line(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode() + b"\n"

    @classmethod
    def from_line(cls, line: bytes) -> "Request":
        values = json.loads(line)
        return cls(**values | {"config": Config.from_dict(values["config"])})
