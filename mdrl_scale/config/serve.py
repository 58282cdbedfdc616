"""Settings of the `serve` group."""

from dataclasses import dataclass

from mdrl_scale.config.schema import setting


@dataclass(frozen=True)
class ServeSettings:
    host: str = setting("127.0.0.1", "The address to listen on.")
    port: int = setting(8000, "The port to listen on. 0 takes a free one.", least=0, below=2**16)
