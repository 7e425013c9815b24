"""Times `cogfuse import` on simulated downloads, and measures its peak memory.

    python benchmarks/importing.py [CASE...]

Cases: adni, adni-x10, nacc, wide. It needs 2 GB of temporary disk space, and Linux or macOS.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

ADNI_PEOPLE = 2100
NACC_ROWS, NACC_COLUMNS = 200_000, 2000
WIDE_PEOPLE, WIDE_TABLES, WIDE_COLUMNS_A_TABLE = 200, 30, 1000
READ_BACK = "import sys, cogfuse; cogfuse.read_cohort(sys.argv[1]).numeric()"


def write_download(case: str, folder: Path) -> str:
    """Write the case's files, and say how large they are."""
    import cogfuse
    from cogfuse.preprocess.layouts import write_layout

    people = {"adni": ADNI_PEOPLE, "adni-x10": 10 * ADNI_PEOPLE, "nacc": NACC_ROWS // 6, "wide": WIDE_PEOPLE}[case]
    cohort = cogfuse.simulate(people=people, seed=0)
    if case == "nacc":
        cohort = cohort.rows(cohort.visits.index < NACC_ROWS)
    write_layout(cohort, "nacc" if case == "nacc" else "adni", folder)
    size = f"{len(cohort.people):,} people, {len(cohort.visits):,} visits"
    if case == "nacc":
        pad_columns(next(folder.glob("*.csv")))
        return f"{size}, {NACC_COLUMNS:,} columns"
    if case == "wide":
        add_assays(folder)
        return f"{size}, {WIDE_TABLES * WIDE_COLUMNS_A_TABLE:,} more columns"
    return size


def pad_columns(path: Path) -> None:
    """Fill NACC's file up with columns that the reader has no use for."""
    header, *rows = path.read_text("utf-8").splitlines()
    spare = range(NACC_COLUMNS - header.count(",") - 1)
    filler = "".join((",-4", ",0", ",-4", ",1", ",88")[number % 5] for number in spare)
    with path.open("w", encoding="utf-8") as file:
        file.write(header + "".join(f",ITEM{number}" for number in spare) + "\n")
        file.writelines(f"{row}{filler}\n" for row in rows)


def add_assays(folder: Path) -> None:
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    for number in range(WIDE_TABLES):
        values = pd.DataFrame(rng.lognormal(size=(WIDE_PEOPLE, WIDE_COLUMNS_A_TABLE)).round(3)).add_prefix("M")
        table = values.assign(RID=range(1, WIDE_PEOPLE + 1), VISCODE2="bl")
        table.to_csv(folder / f"ADMC_PANEL{number}.csv", index=False)


def measure(label: str, *arguments: str | Path) -> float:
    """Run Python in a process of its own, print what that cost, and return its CPU seconds."""
    command, start = [sys.executable, *arguments], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        notes = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{label} failed:\n{notes}")
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    print(f"{label}: {cpu:.1f} s CPU, {wall:.1f} s wall, {gigabytes:.2f} GB at the peak", flush=True)
    return cpu


def main(cases: list[str]) -> None:
    seconds = {}
    for case in cases:
        with tempfile.TemporaryDirectory() as scratch:
            source, out = Path(scratch, "download"), Path(scratch, "cohort")
            # A child's peak memory starts from its parent's, so this process has to stay small.
            with ProcessPoolExecutor(1) as pool:
                size = pool.submit(write_download, case, source).result()
            options = ["--wide"] if case == "wide" else []
            seconds[case] = measure(f"{case} ({size})", "-m", "cogfuse", "import", source, "--out", out, *options)
            if case == "wide":
                measure("wide, read back", "-c", READ_BACK, out)
    if {"adni", "adni-x10"} <= seconds.keys():
        print(f"Ten times the people take {seconds['adni-x10'] / seconds['adni']:.1f} times the CPU time.")


if __name__ == "__main__":
    known = ["adni", "adni-x10", "nacc", "wide"]
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"There is no case {', '.join(sorted(unknown))}. Choose from: {', '.join(known)}.")
    main(sys.argv[1:] or known)
