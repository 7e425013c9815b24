import subprocess
import sys
from importlib.util import find_spec

import pytest


@pytest.mark.skipif(not find_spec("triton"), reason="this torch comes without triton")
def test_a_training_does_not_end_in_a_list_of_leaks():
    script = "from cogfuse.core.garbage import collect_seldom; collect_seldom(); import triton"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stderr == b""
