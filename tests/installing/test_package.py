"""The package as pip installs it elsewhere. Its libraries are borrowed from this environment, to save the download."""

import os
import runpy
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.conftest import ROOT

TOP_FOLDERS = ("imaging", "tabular", "fusion", "preprocess", "configs")
# It ends the process, since a library would catch an error and carry on.
OFFLINE = """
import os, socket, sys

def refuse(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and arguments[0].family != socket.AF_UNIX):
        os.write(2, b"asked for the network")
        os._exit(1)

sys.addaudithook(refuse)
"""


def output_of(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONSAFEPATH")}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tracked():
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    return [name for name in output_of("git", "ls-files", cwd=ROOT).splitlines() if (ROOT / name).exists()]


@pytest.fixture(scope="module")
def repository(tracked, tmp_path_factory):
    """The working tree's tracked files, as one commit."""
    folder = tmp_path_factory.mktemp("repository")
    for name in tracked:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for words in (["init"], ["add", "--force", "."], ["commit", "--message", "All"]):
        output_of(*git, *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository):
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    output_of(sys.executable, "-P", "-c", build, cwd=repository)
    return next((repository / "dist").glob("*.whl"))


def test_the_wheel_holds_every_source_file(wheel, tracked):
    files = [name for name in tracked if (ROOT / name).is_file()]
    expected = {name.removeprefix("src/") for name in files if name.startswith("src/")}
    expected |= {f"cogfuse/{name}" for name in files if name.split("/")[0] in TOP_FOLDERS}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


def installed(address, folder):
    """The `python` and the `cogfuse` of a new environment, beside a user's own modules of the same names as ours."""
    venv.create(folder / "env", symlinks=os.name == "posix")
    paths = sysconfig.get_paths("venv", vars={"base": folder / "env"})
    Path(paths["purelib"], "libraries.pth").write_text("\n".join(site.getsitepackages()))
    Path(paths["purelib"], "offline.py").write_text(OFFLINE)
    python, script = (Path(paths["scripts"], name) for name in ("python", "cogfuse"))
    options = ("--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed")
    output_of(python, "-m", "pip", "install", *options, address, cwd=folder)
    Path(paths["purelib"], "offline.pth").write_text("import offline")
    for name in TOP_FOLDERS:
        (folder / f"{name}.py").write_text("raise RuntimeError('the wrong module')")
    found = output_of(python, "-c", "import cogfuse.preprocess as ours; print(ours.__file__)", cwd=folder)
    assert found.startswith(paths["purelib"])
    return python, script


def test_the_shipped_weights_run_from_the_wheel_with_no_network(wheel, scanned_cohort, tmp_path, monkeypatch):
    assert any(name.endswith(".safetensors") for name in zipfile.ZipFile(wheel).namelist())
    python, script = installed(wheel, tmp_path)
    for name in ("COGFUSE_CACHE", "HF_HOME"):  # so that nothing is found from an earlier run
        monkeypatch.setenv(name, str(tmp_path / name))
    with pytest.raises(AssertionError, match="asked for the network"):
        output_of(python, "-c", "import socket; socket.getaddrinfo('127.0.0.1', 0)", cwd=tmp_path)
    scan = scanned_cohort.scans["scan"][0]
    output_of(script, "segment", scan, cwd=tmp_path)
    assert pd.read_csv(tmp_path / "runs/segment/volumes.csv")["hippocampus"].item() > 0
    output_of(python, "-m", "cogfuse", "embed", "pretrained", scan, cwd=tmp_path)
    assert np.isfinite(pd.read_csv(tmp_path / "runs/embed.csv")["e0"].item())


def test_the_demo_runs_when_installed_from_git(repository, tmp_path):
    _, script = installed(f"git+{repository.as_uri()}", tmp_path)
    output_of(script, "demo", "--config", "tiny", cwd=tmp_path)
    assert "simulated" in (tmp_path / "runs" / "demo" / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("platform", "given", "expected"), [("darwin", "", "1"), ("darwin", "4", "4"), ("linux", "", "")]
)
def test_on_macos_openmp_keeps_to_one_thread_unless_it_is_told_otherwise(monkeypatch, platform, given, expected):
    environment = {"OMP_NUM_THREADS": given} if given else {}
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        patch.setattr(os, "environ", environment)
        runpy.run_path(ROOT / "src/cogfuse/__init__.py")
    assert environment.get("OMP_NUM_THREADS", "") == expected
