import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from partialcp import _core

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("quick"), derandomize=False, max_examples=3000
)
settings.load_profile("quick")

# The models here are tiny, and torch's threads slow them a hundredfold on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets, which may not be committed."""
    if not (SHARED / "data").is_dir():
        if os.environ.get("CI") == "true" and SHARED.exists():
            pytest.fail(f"{SHARED} has no data folder")
        pytest.skip("the real data sets are not beside the checkout")
    return SHARED / "data"


@pytest.fixture(params=["simd", "portable"])
def kernels(request):
    _core.use_portable_kernels(request.param == "portable")
    yield
    _core.use_portable_kernels(False)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
