"""Settings of the `llm` group."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from mdrl_scale.config.schema import setting
from mdrl_scale.errors import InputError

KEY_VARIABLE = "OPENAI_API_KEY"
FOLDER = "llm"  # of the stored answers, in a job's output folder and in a shared cache


@dataclass(frozen=True)
class LlmSettings:
    url: str | None = setting(
        None,
        "An OpenAI-compatible server, such as http://localhost:8000/v1. Rows are sent to it. Null "
        "asks no LLM.",
    )
    model: str | None = setting(None, "The name by which the server knows the model.")
    budget: int = setting(1000, "Most rows to ask about, stored answers included.", least=0)
    instructions: str | None = setting(None, "Your own words on the task, added to the prompt.")
    max_tokens: int = setting(
        256, "Most tokens of an answer. A model that reasons first needs more.", least=1
    )
    concurrency: int = setting(4, "Most calls at a time.", least=1, most=256)
    timeout: float = setting(120.0, "Seconds to wait for an answer.", above=0)
    cache: str | None = setting(
        None, f"A folder of answers that several jobs share. Null is `{FOLDER}` in `cache`, if set."
    )

    def __post_init__(self) -> None:
        if self.url is None:
            return
        _check_url(self.url)
        if not self.model:
            raise InputError("llm.url needs llm.model=NAME, the server's name for the model.")


def _check_url(url: str) -> None:
    """Refuse an address before any file holds it. No message repeats it: it may hold a secret."""
    if any(mark in url for mark in "@?#"):
        raise InputError(
            "llm.url must hold no user, password or query, since the settings are written to "
            f"files. Put the key in the environment variable {KEY_VARIABLE}."
        )
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address or not url.isprintable() or " " in url:
        raise InputError("llm.url must be an address such as http://localhost:8000/v1.")
