import psutil

from mdrl_scale.config import EmbedSettings
from mdrl_scale.runtime.limits import memory_limit
from mdrl_scale.stage_cache import embed_key


def test_limits_of_a_control_group_and_its_parents_are_read(tmp_path):
    for name, limit in {
        "job/memory.max": "8000",
        "job/step/memory.max": "max",
        "memory/job/memory.limit_in_bytes": "500",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(limit + "\n")

    def limit_in(membership):
        (tmp_path / "self").write_text(membership)
        return memory_limit(tmp_path, tmp_path / "self")

    assert limit_in("0::/job/step") == 8000
    assert limit_in("4:memory:/job") == 500
    assert limit_in("3:cpu:/job") == psutil.virtual_memory().total


def test_editing_an_encoders_source_changes_its_key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    settings, keys = EmbedSettings(encoder={"_target_": "edited_encoder.Net"}), set()
    for width in (1, 2):
        (tmp_path / "edited_encoder.py").write_text(f"WIDTH = {width}")
        keys.add(embed_key(settings))
    assert len(keys) == 2
