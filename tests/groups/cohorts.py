import numpy as np
import pandas as pd

SPEEDS = (0, 0.6, 1.3, 2.1)  # CDR-SB points a year


def four_speeds(people=80, seed=0):
    """Follow-up of 3 to 8 years with 2 to 10 visits. A person's speed is their number modulo 4."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(people):
        months = np.linspace(0, rng.uniform(36, 96), rng.integers(2, 11))
        values = 0.5 + SPEEDS[number % 4] * months / 12 + rng.normal(0, 0.15, len(months))
        rows += [(str(number), *visit) for visit in zip(months, values.clip(0, 18), strict=True)]
    return pd.DataFrame(rows, columns=["subject", "month", "cdrsb"])


def speed_of(table):
    return table["subject"].astype(int) % 4
