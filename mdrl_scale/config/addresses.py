"""Tell addresses such as `s3://bucket/key` from paths, and say how messages and files name them.

An address is named without its credentials, and a local copy is named by its address.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

_SCHEME = r"[a-zA-Z][\w+.-]+://"
_ADDRESS = re.compile(rf"(?:[\w+.-]+::)*{_SCHEME}")
# A password may hold a slash, as the keys of AWS do. On the web, a token may stand alone.
_USER = r"(?:(?<=http://)|(?<=https://))[^/?\s]*@|[^/?:@\s\[]*:(?!\d+(?:[/?]|\Z))[^@\s]*@"
_PARTS = re.compile(
    rf"(?P<scheme>{_SCHEME})(?P<user>{_USER}|)(?P<place>.*?)(?P<query>\?[\w.%-]+=.*|)", re.DOTALL
)
_USER_IN_TEXT = re.compile(rf"(?<=://)(?:{_USER})")
_QUERY_IN_TEXT = re.compile(rf"(https?://\S*?(?=\?)|{_SCHEME}\S*?(?=\?[\w.%-]+=))\?[^\s'\"]+")
_SECRETS = "MDRL_SCALE_ADDRESS_SECRETS"  # in the environment, which ranks and trials inherit
LOCAL_ONLY = ("stages", "wandb")  # the parts of a run folder that never go to its address
_copies: dict[str, str] = {}


def is_address(name: object) -> bool:
    return bool(_ADDRESS.match(str(name)))


def is_web(address: str) -> bool:
    return address.startswith(("http://", "https://"))


def public_name(name: str) -> str:
    """Return a path as it is, `file://` as a path, and another address without its credentials.

    Those are `user:password@` and the query. They are kept aside for `with_secrets`.
    """
    if not is_address(name):
        return name
    if not (parts := _PARTS.fullmatch(name)) or re.search(f"::{_SCHEME}", name):
        return redacted(name)  # a chain of protocols, which is never opened
    scheme = parts["scheme"].lower()
    if scheme in ("file://", "local://"):
        return name[len(scheme) :]
    if scheme != parts["scheme"]:
        return public_name(scheme + name[len(scheme) :])
    bare = scheme + parts["place"]
    if is_web(bare) and "?" in bare:  # a token with no name
        bare, _, query = (bare + parts["query"]).partition("?")
        secret = [parts["user"], f"?{query}"]
    else:
        secret = [parts["user"], parts["query"]]
    if not any(secret):
        return bare
    known, public = _secrets(), bare
    # Addresses that differ only in their queries may be different files.
    while is_web(bare) and known.get(_stem(public), secret) != secret:
        public = f"{bare}#{int(public[len(bare) + 1 :] or 1) + 1}"
    os.environ[_SECRETS] = json.dumps(known | {_stem(public): secret})
    return public


def with_secrets(address: str) -> str:
    """Return the address with the credentials that were given for it, or for a folder above it."""
    known = _secrets()
    stem = max((stem for stem in known if _is_within(address, stem)), key=len, default="")
    user, query = known.get(stem, ("", ""))
    scheme, _, place = address.partition("://")
    return f"{scheme}://{user}{place.partition('#')[0] if is_web(address) else place}{query}"


def redacted(text: str) -> str:
    """Remove the credentials from every address in a message, such as a library's."""
    return _QUERY_IN_TEXT.sub(r"\1", _USER_IN_TEXT.sub("", text))


def note_copy(folder: Path, address: str) -> None:
    """Have `by_address` name this local folder by the address that it stands for."""
    _copies[str(folder)] = address


def by_address(value: Any) -> Any:
    """Replace each local copy by its address, in a text or in nested dicts and lists."""
    if not _copies:
        return value
    if isinstance(value, dict):
        return {by_address(name): by_address(item) for name, item in value.items()}
    if isinstance(value, list):
        return [by_address(item) for item in value]
    for folder, address in _copies.items() if isinstance(value, str) else ():
        if folder in value:
            pattern = rf"{re.escape(folder)}(?!(?:/\w+)?/(?:{'|'.join(LOCAL_ONLY)})\b)"
            value = address.join(re.split(pattern, value))
    return value


def _secrets() -> dict[str, list[str]]:
    return json.loads(os.environ.get(_SECRETS, "{}"))


def _stem(address: str) -> str:
    """Return the address, or for a glob the folder above its first wildcard."""
    return (address if is_web(address) else re.sub(r"/[^/]*[*?\[].*", "", address)).rstrip("/")


def _is_within(address: str, folder: str) -> bool:
    return f"{address}/".startswith(f"{folder}/")
