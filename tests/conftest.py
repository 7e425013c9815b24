import os
from pathlib import Path

import pytest

import cogfuse
from cogfuse.cli import main
from cogfuse.core.garbage import collect_seldom
from cogfuse.core.progress import log

ROOT = Path(__file__).parents[1]
# Settings of `--config clinic`. Segmenting takes seconds a scan, so the tests that need it take the same people.
NORTH, SOUTH = {"people": 40, "scanned_people": 12}, {"people": 30, "scanned_people": 2}

os.environ.setdefault("OMP_NUM_THREADS", "1")  # test workers run side by side
collect_seldom()


@pytest.fixture(scope="session", autouse=True)
def scan_cache(tmp_path_factory):
    """Keeps prepared scans out of the user's own cache. All workers share it, so each scan is segmented once."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COGFUSE_CACHE", str(shared / "cache"))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real open cohorts and scans, which is not part of the repository."""
    if not os.environ.get("COGFUSE_TEST_DATA"):
        pytest.skip("COGFUSE_TEST_DATA is not set")
    return Path(os.environ["COGFUSE_TEST_DATA"])


@pytest.fixture(scope="session")
def scanned_cohort(tmp_path_factory):
    """40 simulated people, of whom the first six have two scans each."""
    folder = tmp_path_factory.mktemp("scanned") / "cohort"
    return cogfuse.simulate(folder, scans=True, config="tiny", overrides={"scans_a_person": 2})


@pytest.fixture
def run(capsys):
    """Runs the command line in this process, and gives the exit code and standard error."""

    def run_command(*words):
        with pytest.raises(SystemExit) as ended:
            main([str(word) for word in words])
        return ended.value.code, capsys.readouterr().err

    state = log.handlers, log.propagate, log.level
    yield run_command
    log.handlers, log.propagate = state[:2]
    log.setLevel(state[2])
