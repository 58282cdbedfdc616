"""Ask a real model, which `transformers serve` runs on loopback."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from mdrl_scale.load import dataset_from_arrays
from tests.support.command import environment, until
from tests.support.llm import ask

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Offline, the server reads the model from its folder, and contacts nothing.
SILENT = ["HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_UPDATE_CHECK"]


@pytest.fixture
def served(tmp_path):
    from huggingface_hub import snapshot_download

    folder = snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--device=cpu"]
    command += ["--dtype=float32", "--host=127.0.0.1", f"--port={port}"]
    log, variables = tmp_path / "server.log", environment(**dict.fromkeys(SILENT, "1"))
    with log.open("w") as file:
        process = subprocess.Popen(command, env=variables, stdout=file, stderr=file)

    def listens():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        until(listens, "the server", pause=0.5)
        yield f"http://127.0.0.1:{port}/v1", folder
    finally:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_a_real_server_that_ignores_the_schema(served, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    # With no schema to hold it, so small a model repeats the text, and only two of these count.
    texts = ['{"label": "positive"}', '{"label": "negative"}', '{"label": "new"}', "A great film!"]
    data = dataset_from_arrays(texts, classes=["negative", "positive"])
    url, model = served
    votes, facts = ask(url, tmp_path, data, model=model, budget=4, max_tokens=16)
    assert (facts["calls"], facts["failures"]) == (4, 0)
    assert facts["prompt_tokens"] > 4 * 50 and 4 <= facts["completion_tokens"] <= 4 * 16
    assert votes == {0: ["positive"], 1: ["negative"]} and facts["abstentions"] == 2
    again, facts = ask(url, tmp_path, data, model=model, budget=4, max_tokens=16)
    assert again == votes and (facts["calls"], facts["reused"]) == (0, 4)
