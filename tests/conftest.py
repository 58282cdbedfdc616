import os
import shutil
import uuid

import pytest

# Set before the numerical libraries load: spinning threads starve the other test processes.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ["WANDB_MODE"] = "offline"


@pytest.fixture(scope="session", autouse=True)
def _cache_of_shared_fixtures(tmp_path_factory):
    os.environ["MDRL_SCALE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def user_cache(tmp_path_factory, monkeypatch):
    """Each test has an empty cache, so that none depends on another or fills the user's own."""
    folder = tmp_path_factory.getbasetemp() / "caches" / uuid.uuid4().hex
    monkeypatch.setenv("MDRL_SCALE_CACHE", str(folder))
    monkeypatch.delenv("MDRL_SCALE_VECTORS_GB", raising=False)
    return folder


@pytest.fixture
def emulated():
    """Stand-ins for torch's GPU and for cupy, and a record of what each copied to or from it."""
    from tests.support.cupy_double import pretend_gpu
    from tests.support.torch_gpu import pretend_torch_gpus

    if not shutil.which("g++"):
        pytest.skip("the emulation needs g++")
    with pretend_gpu() as transfers, pretend_torch_gpus() as record:
        record.cupy = transfers
        yield record


@pytest.fixture
def real_gpu():
    from mdrl_scale.backend.device import why_no_cuda

    if obstacle := why_no_cuda():
        pytest.skip(f"no GPU: {obstacle}")


@pytest.fixture(params=["emulated", pytest.param("real_gpu", marks=pytest.mark.gpu)])
def gpu(request):
    """The test runs on the stand-ins, and again on a real GPU where there is one."""
    request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The `backbone` settings of two tiny models, which need no download."""
    from tests.support.content import tiny_image_backbone, tiny_text_backbone

    text, image = (tmp_path_factory.mktemp(kind) for kind in ("text", "image"))
    return {"text": tiny_text_backbone(text), "image": tiny_image_backbone(image), "tune": False}


def pytest_make_parametrize_id(val, argname):
    """Packed bytes hold the time of day, and all workers must collect the same names."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="module")
def browser():
    from tests.support.browser import chromium

    with chromium() as browser:
        yield browser
