"""Find or download a backbone's files. Only weights, settings and vocabularies are fetched."""

import importlib.util
import logging
from pathlib import Path

from mdrl_scale.config.backbone import Kind
from mdrl_scale.errors import InputError

log = logging.getLogger("mdrl_scale")

_WANTED = ["*.json", "*.safetensors", "*.txt", "*.model"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]
# A repository's notes on its training, which other programs leave out and no model reads.
_RECORDS = ["data_config.json", "generation_config.json", "train*", "eval*", "*results*"]
_SETTINGS = {
    "text": ["modules.json", "tokenizer.json", "tokenizer_config.json"],
    "image": ["preprocessor_config.json"],
}
_CONNECT_SECONDS = 10
_LIBRARIES = "imagecodecs", "lxml", "py3langid", "sentence_transformers", "tifffile"


def require_extra() -> None:
    if not all(map(importlib.util.find_spec, _LIBRARIES)):
        raise InputError(
            "Text and images need the `backbones` extra. Run `make install` in a checkout, or "
            'pip install "mdrl-scale[backbones]".'
        )


def locate(
    name: str, revision: str | None, kind: Kind, refresh: bool = False
) -> tuple[Path, str | None]:
    """Return the folder, and its commit if it is the hub's. A cached copy needs no network."""
    require_extra()
    folder, setting = Path(name).expanduser(), f"backbone.{kind}"
    if folder.is_dir():
        return _checked(folder.absolute(), name, setting), None
    if name.startswith((".", "/", "~")) or name.count("/") > 1 or folder.exists():
        raise InputError(f"{setting}: there is no folder {name}. Name one, or a model of the hub.")
    cached = None if refresh else _cached(name, revision)
    if cached is None:
        folder = _download(name, revision, setting, "not on")
    elif _is_whole(cached, name, kind):
        folder = cached
    else:  # a stored model may rely on this very commit
        folder = _download(name, cached.name, setting, "only in part on")
    return _checked(folder, name, setting), folder.name


def _cached(name: str, revision: str | None) -> Path | None:
    """Return the cache's folder for that revision, which may hold only some of its files."""
    from huggingface_hub.errors import IncompleteSnapshotError

    try:
        return _snapshot(name, revision, local_files_only=True)
    except IncompleteSnapshotError as error:
        return Path(error.snapshot_path)
    except (OSError, ValueError):
        return None


def _is_whole(folder: Path, name: str, kind: Kind) -> bool:
    """Return whether the cache has every file that the vectors depend on.

    Other programs fetch single files, and a missing setting or vocabulary raises no error.
    """
    from huggingface_hub import get_cached_repo_tree, try_to_load_from_cache
    from huggingface_hub.errors import CachedRepoTreeNotFoundError
    from huggingface_hub.utils import filter_repo_objects

    try:
        files = [file.path for file in get_cached_repo_tree(name, revision=folder.name)]
    except CachedRepoTreeNotFoundError:
        # With no list of its files, each must be there, or be recorded as absent from the hub.
        needed = ["config.json", "model.safetensors", *_SETTINGS[kind]]
        if (folder / "modules.json").exists():
            needed.append("sentence_bert_config.json")
        return all(try_to_load_from_cache(name, file, revision=folder.name) for file in needed)
    unread = _OTHER_RUNTIMES + _RECORDS
    wanted = filter_repo_objects(files, allow_patterns=_WANTED, ignore_patterns=unread)
    return all((folder / file).exists() for file in wanted)


def _download(name: str, revision: str | None, setting: str, lack: str) -> Path:
    from huggingface_hub import HfApi
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError

    pinned = f"{name}@{revision}" if revision else name
    try:
        # The download itself would wait long for a network that is not there.
        HfApi().model_info(name, revision=revision, timeout=_CONNECT_SECONDS)
        log.info("Downloading %s.", name)
        return _snapshot(name, revision, local_files_only=False)
    except Exception as error:  # each release of the hub's client has its own HTTP library
        status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
        if status in (401, 403, 404) or isinstance(error, HFValidationError):
            raise InputError(
                f"{setting}: {pinned} is no folder, and the hub has no such model or refuses it. "
                "Check the name. For a private or gated model, run `hf auth login` first."
            ) from None
        raise InputError(
            f"{setting}: {name} is {lack} this machine, and could not be downloaded "
            f"({type(error).__name__}: {str(error)[:100]}). On a machine with a network and the "
            f"same HF_HOME, such as a login node, run: mdrl-scale task=fetch {setting}={pinned}"
        ) from None


def _snapshot(name: str, revision: str | None, local_files_only: bool) -> Path:
    from huggingface_hub import snapshot_download

    found = snapshot_download(
        name,
        revision=revision,
        allow_patterns=_WANTED,
        ignore_patterns=_OTHER_RUNTIMES,
        local_files_only=local_files_only,
    )
    return Path(str(found))


def _checked(folder: Path, name: str, setting: str) -> Path:
    """Return the folder, but refuse it if a part of the model has its weights only as a pickle."""
    safe = {path.parent for path in folder.rglob("*.safetensors")}
    if not safe or any(path.parent not in safe for path in folder.rglob("pytorch_model*.bin")):
        raise InputError(
            f"{setting}: {name} does not have its weights as safetensors. Other formats could run "
            "code, and are never opened. Convert it, or name another model."
        )
    return folder
