"""Find the words that some models were trained to see before each text."""

import json
import re
from pathlib import Path

# Each family's model card asks for this when its vectors are classified.
_BY_FAMILY = {
    r"e5-(small|base|large)(?![\w-]*instruct)": "query: ",
    r"nomic-embed-text-v1|modernbert-embed": "classification: ",
}
_PROMPT_NAMES = ("classification", "clustering")


def prefix_of(name: str, folder: Path) -> str:
    """Return the prefix that a model's own settings name, or else the one of its family."""
    settings = json.loads(_text_of(folder / "config_sentence_transformers.json") or "{}")
    prompts = {key.lower(): value for key, value in (settings.get("prompts") or {}).items()}
    for key in (settings.get("default_prompt_name") or "", *_PROMPT_NAMES):
        if prompts.get(key.lower()):
            return prompts[key.lower()]
    if Path(name).is_absolute():  # a folder may have any name, but its card names the model
        card = _text_of(folder / "README.md")
        titles = re.findall(r"(?m)^(?:# |- name: |base_model: ).*", card)
        name = " ".join([*folder.parts[-3:], *titles[:2]])
    found = (prefix for family, prefix in _BY_FAMILY.items() if re.search(family, name, re.I))
    return next(found, "")


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
