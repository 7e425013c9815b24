"""How fast a person's measure changes."""

import pandas as pd

# Pulls the slope of a follow-up of a few months, which is mostly noise, towards zero. In months squared.
SHRINKAGE = 36


def slopes_by_person(table: pd.DataFrame, name: str) -> pd.Series:
    """The least-squares change a month, for everyone in a `Cohort.numeric()` table who has two values."""
    known = table.dropna(subset=name)
    known = known[known["subject"].duplicated(keep=False)]
    months = known["month"] - known.groupby("subject")["month"].transform("mean")
    return (months * known[name]).groupby(known["subject"]).sum() / (
        (months**2).groupby(known["subject"]).sum() + SHRINKAGE
    )
