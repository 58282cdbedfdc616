"""Call an fsspec file system: only one that stores files, with retries and with clear errors."""

import errno
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

from mdrl_scale.config.addresses import is_web, redacted, with_secrets
from mdrl_scale.errors import InputError, MDRLError

T = TypeVar("T")

WAITS = (0.5, 1, 2, 4)  # seconds before each retry
_IN_THE_EXTRA = ("s3", "s3a", "gs", "gcs", "hf", "http", "https")
# Protocols that open other addresses, unpickle, or start programs. Most show it by a parameter.
_WRAPPERS = ("data", "dvc", "generic", "git", "jlab", "jupyter")
_WRAPPING = {"fo", "fs", "target_protocol"}
_TAGS = ("ETag", "etag", "generation", "blob_id", "sha")
_TIMES = ("LastModified", "last_modified", "mtime", "modify", "created")


@dataclass(frozen=True)
class Info:
    """What is known of an object. Its `version` differs whenever its bytes do."""

    size: int
    version: str
    modified: float  # in seconds since 1970, or 0 if the store does not say


def call(address: str, work: Callable[[Any, str], T], verb: str = "read") -> T:
    """Return `work(file_system, path)`, which is tried again if it fails.

    Only `FileNotFoundError` is passed on. Other failures become errors that name the address.
    """
    system, path = _locate(address)
    for wait in (*WAITS, None):
        try:
            return work(system, path)
        except MDRLError:
            raise
        except Exception as error:
            # Over HTTP, fsspec reports any failure as a missing file.
            cause = (is_web(address) and error.__cause__) or error
            status = _status(cause)
            if status == 404 or isinstance(cause, FileNotFoundError):
                raise FileNotFoundError(errno.ENOENT, "No such object", address) from None
            reason = redacted(" ".join(str(cause).split())).rstrip(".") or type(cause).__name__
            if _is_refusal(cause, status):
                raise InputError(
                    f"Cannot {verb} {address}: access is denied ({reason}). Check the credentials "
                    "in the environment. Those in an address are not stored, so give them again."
                ) from None
            if isinstance(cause, NotImplementedError) or "Validation" in type(cause).__name__:
                raise InputError(f"Cannot {verb} {address} ({reason}). Check its name.") from None
            if wait is None:
                raise MDRLError(
                    f"Cannot {verb} {address}, in {len(WAITS) + 1} tries ({reason}). Check the "
                    "network and the endpoint. The same command goes on from the last finished "
                    "stage."
                ) from None
            time.sleep(wait)
    raise AssertionError


def content(address: str) -> bytes:
    """Return all the bytes of an object."""
    return call(address, lambda system, path: system.cat_file(path))


def describe(address: str) -> Info | None:
    """Return what the store says of an object now, or None if there is none.

    The version is empty where a web server does not give one that can be relied on.
    """

    def ask(system: Any, path: str) -> dict[str, Any]:
        if address.startswith("hf://"):  # which would otherwise list the whole folder
            return system.info(path, refresh=True, expand_info=True)
        system.invalidate_cache()
        return system.info(path)

    try:
        entry = call(address, ask)
    except FileNotFoundError:
        return None
    if not is_web(address):
        return _info(entry) if entry["type"] == "file" else None
    if entry.get("mimetype") == "text/html":
        raise InputError(
            f"{address} is a web page. An http address must name one file, and no folder or glob."
        )
    is_tagged = entry["size"] is not None and not entry.get("ETag", "W/").startswith("W/")
    return _info(entry) if is_tagged else Info(0, "", 0)


def listing(address: str, *, deep: bool = True) -> dict[str, Info]:
    """Return the objects in a folder now, by their names within it. The web has no folders."""

    def entries(system: Any, path: str) -> dict[str, Info]:
        system.invalidate_cache()
        try:
            found = _find(system, path) if deep else system.ls(path, detail=True)
        except FileNotFoundError:
            found = []
            bucket = hasattr(system, "split_path") and system.split_path(path)[0]
            if bucket and not system.exists(bucket):
                raise InputError(
                    f"{address}: there is no bucket {bucket}. Check its name and the endpoint."
                ) from None
        start = f"{path.rstrip('/')}/"
        return {
            one["name"].removeprefix(start): _info(one)
            for one in found
            if one["type"] == "file" and one["name"].startswith(start) and one["name"][-1] != "/"
        }

    return {} if is_web(address) else call(address, entries, "list")


def disconnect() -> None:
    """Drop the clients, so that the next call reads the environment again."""
    _client.cache_clear()


def _find(system: Any, path: str) -> list[dict[str, Any]]:
    from fsspec import AbstractFileSystem

    # fsspec's own way to walk a tree would leave out a folder that it failed to list.
    walks = type(system).find is AbstractFileSystem.find and not system.async_impl
    return list(system.find(path, detail=True, **({"on_error": "raise"} if walks else {})).values())


def _info(entry: dict[str, Any]) -> Info:
    when = next(filter(None, map(entry.get, _TIMES)), 0)
    when = when.timestamp() if isinstance(when, datetime) else when
    tag = next(filter(None, map(entry.get, _TAGS)), when)
    return Info(entry["size"], str(tag).strip('"'), when if isinstance(when, int | float) else 0)


def _status(error: BaseException) -> object:
    """Return the HTTP status of an error. Each client keeps it in another place."""
    of_response = getattr(getattr(error, "response", None), "status_code", None)
    return of_response or getattr(error, "status", None) or getattr(error, "code", None)


def _is_refusal(error: BaseException, status: object) -> bool:
    lacks_credentials = "Credential" in type(error).__name__
    return status in (401, 403) or isinstance(error, PermissionError) or lacks_credentials


def _locate(address: str) -> tuple[Any, str]:
    """Return the file system of an address, and the path that it takes."""
    protocol, url = address.partition("://")[0], with_secrets(address)
    kind = _kind(protocol, address)
    path = kind._strip_protocol(url)
    if not is_web(address) and path != kind._strip_protocol(address):
        raise InputError(
            f"{address}: {protocol}:// takes no credentials or query in the address. Put "
            "credentials in the environment, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    try:
        return _client(kind, tuple(kind._get_kwargs_from_urls(url).items())), path
    except Exception as error:
        raise InputError(f"Cannot connect to {address}: {redacted(str(error))}") from None


def _kind(protocol: str, address: str) -> Any:
    """Return the class of a protocol. Refuse one that does more than store files."""
    import fsspec

    refusal = InputError(
        f"{address} is not opened: caches, archives, references and chains of protocols could run "
        "code. Name the file's own address, such as s3://bucket/rows.parquet."
    )
    if protocol in _WRAPPERS or "::" in protocol or (address.count("://") > 1 and "::" in address):
        raise refusal
    try:
        kind = fsspec.get_filesystem_class(protocol)
    except ValueError:
        raise InputError(
            f"{address}: there is no protocol {protocol}://. Known ones are s3://, gs://, hf:// "
            "and https://."
        ) from None
    except ImportError as error:
        extra = 'It comes with the `buckets` extra: pip install ".[buckets]"'
        way_out = extra if protocol in _IN_THE_EXTRA else str(error).rstrip(".")
        raise InputError(f"{address} needs a package that is not installed. {way_out}.") from None
    if _wraps(kind):
        raise refusal
    return kind


@cache
def _wraps(kind: type) -> bool:
    return any(_WRAPPING & {*inspect.signature(one.__init__).parameters} for one in kind.__mro__)  # type: ignore[misc]


@cache
def _client(kind: Any, options: tuple[tuple[str, Any], ...]) -> Any:
    system = kind(**dict(options), skip_instance_cache=True)
    if "s3" in kind.protocol:  # or three layers of retries would multiply, to minutes
        system.retries = 1
        system.config_kwargs = {"retries": {"total_max_attempts": 1}, **system.config_kwargs}
    return system
