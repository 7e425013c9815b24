"""A scan taken after the last visit informs no earlier month. From its date the course bends to it, without a step."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cogfuse.core.cohorts.features import RISKS

# The bend takes this many times as long as the wait for the scan, since a short wait leaves little to make up.
BEND_BY_WAIT, LONGEST_BEND = 4, 24


def joined(later: pd.DataFrame, before: pd.DataFrame, after: pd.DataFrame, trends: Mapping[str, int]) -> pd.DataFrame:
    """`later` was forecast with the scan. `before` and `after` are at its date, without and with it, by subject."""
    before, after = (own.loc[later["subject"]].set_axis(later.index) for own in (before, after))
    wait = before["months_ahead"]
    gone = ((later["months_ahead"] - wait) / np.minimum(BEND_BY_WAIT * wait, LONGEST_BEND)).clip(0, 1)
    left = 1 - gone**2 * (3 - 2 * gone)

    def bent(start: pd.Series, goal: pd.Series, course: pd.Series, trend: int | pd.Series) -> pd.Series:
        """One that cannot turn back, and is already past its goal, waits for the course to catch up."""
        moved = course + (start - goal) * left
        waiting = trend * np.maximum(trend * start, trend * course)
        return moved.mask(trend * (start - goal) > 0, waiting)

    def of(name: str, trend: int | pd.Series) -> pd.Series:
        return bent(before[name], after[name], later[name], trend)

    columns = {name: of(name, trend) for name, trend in trends.items()}
    if "p_dem" in later:
        columns |= {name: of(name, 1) for name in RISKS if name in later}
        demented = of("p_dem", 1 * (before["risk_dem"] < 1)).clip(0, 1)
        shares = [(own["p_mci"] / (own["p_cn"] + own["p_mci"])).fillna(0) for own in (before, after, later)]
        impaired = bent(shares[0], shares[1], shares[2], 0).clip(0, 1)
        columns |= {"p_cn": (1 - demented) * (1 - impaired), "p_mci": (1 - demented) * impaired, "p_dem": demented}
        columns["risk_dem"] = np.maximum(columns["risk_dem"], demented * (1 - columns.get("risk_death", 0)))
    return pd.DataFrame(columns)
