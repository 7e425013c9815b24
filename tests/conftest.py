import os
from pathlib import Path

import pytest

os.environ.setdefault("OMP_NUM_THREADS", "1")  # test workers run side by side


@pytest.fixture(scope="session", autouse=True)
def scan_cache(tmp_path_factory):
    """Keeps prepared scans out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COGFUSE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real open cohorts and scans, which is not part of the repository."""
    if not os.environ.get("COGFUSE_TEST_DATA"):
        pytest.skip("COGFUSE_TEST_DATA is not set")
    return Path(os.environ["COGFUSE_TEST_DATA"])
