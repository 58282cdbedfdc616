"""Let a job whose `output` is an address work in a local folder, and publish it at the end."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from mdrl_scale.config import Config
from mdrl_scale.config.addresses import is_web, note_copy
from mdrl_scale.errors import InputError, MDRLError
from mdrl_scale.launch import output
from mdrl_scale.remote import stores
from mdrl_scale.remote.paths import as_path
from mdrl_scale.remote.working_copy import WorkingCopy
from mdrl_scale.store import FORMAT_VERSION, content_key, write_json
from mdrl_scale.store.user_cache import user_cache
from mdrl_scale.text import as_list

# In the subfolder of a run, these tasks use the answers that the run remembers.
_USE_THE_RUN = ("suggest", "evaluate", "cluster")


def settled(config: Config) -> str:
    """Return the address to write to, which is a subfolder if it would replace a model's run."""
    place = as_path(config.output)
    if is_web(config.output):
        raise InputError(
            f"output={place}: a web address cannot be written to. Name a folder, or a prefix in a "
            "bucket such as s3://bucket/run1."
        )
    if config.task == "label":
        return str(place)
    is_model = config.model is not None and as_path(config.model) == place
    return str(place / config.task if is_model or _holds_model(place) else place)


def working_locally(config: Config) -> Config:
    """Return the settings with a local folder for the address, also in the files of labels."""
    address = config.output
    try:
        root = Path(config.cache, "outputs") if config.cache else user_cache("outputs")
    except OSError as error:
        raise InputError(
            f"output={address} needs a local folder to work in ({error}). Name one with cache=."
        ) from None
    name = re.sub(r"^\.|[^\w.-]", "_", as_path(address).name)[:80]  # W&B names the run by it
    folder = root.resolve() / content_key(address) / name
    if name in _USE_THE_RUN:
        folder = folder.with_name("run") / name
        note_copy(folder.parent, str(as_path(address).parent))
    note_copy(folder, address)

    def local(file: str) -> str:
        path = as_path(file)
        return str(folder / path.name) if str(path.parent) == address else file

    labels = config.data.labels
    if labels is not None:
        labels = local(labels) if isinstance(labels, str) else list(map(local, as_list(labels)))
    return replace(config, output=str(folder), data=replace(config.data, labels=labels))


@contextmanager
def claim(folder: Path, address: str) -> Iterator[WorkingCopy]:
    """Hold the local `folder`, and fill it from the address, which must be empty or ours."""
    if as_path(address).is_file():
        raise InputError(f"output={address} is a file. Name a new prefix, such as {address}-run.")
    names = sorted({name.partition("/")[0] for name in stores.listing(address)})
    is_new = output.MARKER not in names
    if is_new:
        output.refuse_foreign(address, names)
    if not (folder / output.MARKER).exists():
        write_json(folder / output.MARKER, {"format": FORMAT_VERSION})
    with output.claim(folder):
        if folder.name in _USE_THE_RUN and _holds_model(run := as_path(address).parent):
            WorkingCopy(folder.parent, str(run)).pull()
        copy = WorkingCopy(folder, address)
        if is_new:
            write_json(folder / output.MARKER, {"format": FORMAT_VERSION})
            copy.mark()
        try:
            copy.pull()
            try:
                output.check_folder(folder)
            except InputError:  # the marker may yet be mended at the address
                write_json(folder / output.MARKER, {"format": FORMAT_VERSION})
                raise
            yield copy
        except InputError:
            with suppress(MDRLError):
                if is_new and list(stores.listing(address)) == [output.MARKER]:
                    copy.delete(output.MARKER)
            raise


def _holds_model(place: Path) -> bool:
    return (place / output.MARKER).is_file() and (place / "model/index.json").is_file()
