"""Settings of the `serve` group."""

from dataclasses import dataclass

from mdrl_scale.config.schema import setting


@dataclass(frozen=True)
class ServeSettings:
    host: str = setting("127.0.0.1", "The address to listen on.")
    port: int = setting(8000, "The port to listen on. 0 takes a free one.", least=0, below=2**16)
    max_mb: float = setting(16.0, "The largest request, in megabytes.", above=0)
    max_rows: int = setting(1000, "The most rows in one request to `/predict`.", least=1)
    max_waiting: int = setting(
        128, "The most requests that `/predict` holds at once. More get a 503.", least=1
    )

    @property
    def max_bytes(self) -> int:
        return round(self.max_mb * 1e6)
