"""Where the cache of scans lies."""

import os
from pathlib import Path

CACHE_VARIABLE = "COGFUSE_CACHE"


def cache_folder() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get(CACHE_VARIABLE) or f"{user_cache}/cogfuse").expanduser().absolute() / "scans"
