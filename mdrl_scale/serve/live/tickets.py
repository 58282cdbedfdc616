"""Sign what each question asks, so that the server need not remember it, nor trust the client."""

import base64
import hmac
import json
import secrets
from dataclasses import astuple, dataclass
from pathlib import Path

from mdrl_scale.labels.reviews.journal import Entry
from mdrl_scale.store.atomic import atomic_file


@dataclass(frozen=True)
class Asked:
    """Which row a question is on, and why. The cells are spelt as in a file of answers."""

    id: str
    reason: str
    draw: str | None
    fingerprint: str | None

    @classmethod
    def of(cls, entry: Entry) -> "Asked":
        return cls(entry.id, entry.reason, entry.draw, entry.fingerprint)


class Tickets:
    """Makes and checks the tickets of one run folder. They outlast restarts, tokens and models."""

    def __init__(self, path: Path, subject: str) -> None:
        """Use the secret at `path`. A ticket holds only while the folder labels this `subject`."""
        if not path.exists():
            with atomic_file(path) as partial:
                partial.write_bytes(secrets.token_bytes(32))
        self._secret = path.read_bytes() + subject.encode()
        self.issuer = self._signature("")  # tells a browser whose unsent answers it holds

    def sign(self, asked: Asked) -> str:
        text = base64.urlsafe_b64encode(json.dumps(astuple(asked)).encode()).decode()
        return f"{text}.{self._signature(text)}"

    def read(self, ticket: str) -> Asked | None:
        """Return what a ticket asks, or None if it was not signed here."""
        text, _, signature = ticket.partition(".")
        if not text or not hmac.compare_digest(signature.encode(), self._signature(text).encode()):
            return None
        return Asked(*json.loads(base64.urlsafe_b64decode(text)))

    def _signature(self, text: str) -> str:
        return hmac.new(self._secret, text.encode(), "sha256").hexdigest()[:32]
