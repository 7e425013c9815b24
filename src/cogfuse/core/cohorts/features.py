"""The standard columns of a cohort, with their modalities, scales and codes."""

import math
from dataclasses import dataclass

DIAGNOSES = ("CN", "MCI", "DEM")
PROBABILITIES = ("p_cn", "p_mci", "p_dem")
SEXES = ("female", "male")

STATIC = "static"
SCAN = "scan"


@dataclass(frozen=True)
class Feature:
    """A predictor column. A value outside `low` to `high` is an error, a missing code or another unit."""

    name: str
    modality: str
    label: str
    low: float = -math.inf
    high: float = math.inf
    unit: str = ""
    rises: bool = False  # a higher value is worse
    levels: tuple[float, ...] = ()

    @property
    def model_name(self) -> str:
        """The name under which models see it: regional volumes are divided by intracranial volume."""
        return f"{self.name}_icv" if self.name in REGIONAL_VOLUMES else self.name


REGIONAL_VOLUMES = ("hippocampus", "entorhinal", "fusiform", "middle_temporal", "ventricles", "whole_brain")

STANDARD_FEATURES = {
    feature.name: feature
    for feature in (
        Feature("age", "age", "Age", 0, 125, "years", rises=True),
        Feature("sex", STATIC, "Sex"),
        Feature("education", STATIC, "Education", 0, 40, "years"),
        Feature("married", STATIC, "Married", 0, 1, levels=(0, 1)),
        Feature("apoe4", STATIC, "APOE e4 alleles", 0, 2, levels=(0, 1, 2)),
        Feature("dx", "diagnosis", "Diagnosis", rises=True),
        Feature("mmse", "cognition", "MMSE", 0, 30, "points"),
        Feature("cdrsb", "cognition", "CDR sum of boxes", 0, 18, "points", rises=True),
        Feature("cdr", "cognition", "Global CDR", 0, 3, rises=True, levels=(0, 0.5, 1, 2, 3)),
        Feature("moca", "cognition", "MoCA", 0, 30, "points"),
        Feature("adas11", "cognition", "ADAS-Cog 11", 0, 70, "points", rises=True),
        Feature("adas13", "cognition", "ADAS-Cog 13", 0, 85, "points", rises=True),
        Feature("faq", "cognition", "FAQ", 0, 30, "points", rises=True),
        Feature("ravlt_immediate", "cognition", "RAVLT immediate", 0, 75, "words"),
        Feature("ravlt_learning", "cognition", "RAVLT learning", -15, 15, "words"),
        Feature("ravlt_forgetting", "cognition", "RAVLT forgetting", -15, 15, "words", rises=True),
        Feature("ravlt_percent_forgetting", "cognition", "RAVLT percent forgetting", -1400, 100, "%", rises=True),
        Feature("hippocampus", "mri", "Hippocampus", 500, 20_000, "mm3"),
        Feature("entorhinal", "mri", "Entorhinal cortex", 200, 15_000, "mm3"),
        Feature("fusiform", "mri", "Fusiform gyrus", 2_000, 60_000, "mm3"),
        Feature("middle_temporal", "mri", "Middle temporal gyrus", 2_000, 60_000, "mm3"),
        Feature("ventricles", "mri", "Ventricles", 1_000, 500_000, "mm3", rises=True),
        Feature("whole_brain", "mri", "Whole brain", 300_000, 2_500_000, "mm3"),
        Feature("icv", "mri", "Intracranial volume", 700_000, 3_000_000, "mm3"),
        Feature("av45", "pet", "Florbetapir PET", 0.3, 4, "SUVR", rises=True),
        Feature("fdg", "pet", "FDG PET", 0.2, 3, "SUVR"),
        Feature("abeta", "csf", "CSF amyloid beta 42", 10, 10_000, "pg/mL"),
        Feature("tau", "csf", "CSF total tau", 5, 10_000, "pg/mL", rises=True),
        Feature("ptau", "csf", "CSF phosphorylated tau", 1, 1_000, "pg/mL", rises=True),
    )
}

KEY_COLUMNS = ("subject", "month")
# Kept in a cohort, but never given to a model as a number.
CONTEXT_COLUMNS = ("scan", "scan_month", "site", "death_month", "visit_date")

# Spellings met in real sheets, in lower case. Number codes differ between studies, so none is assumed.
SPELLINGS: dict[str, dict[str, str]] = {
    "sex": {
        **dict.fromkeys(("female", "f", "woman"), "female"),
        **dict.fromkeys(("male", "m", "man"), "male"),
    },
    "dx": {
        **dict.fromkeys(("cn", "nl", "normal", "cognitively normal"), "CN"),
        **dict.fromkeys(("mci", "emci", "lmci", "mild cognitive impairment"), "MCI"),
        **dict.fromkeys(("dem", "dementia", "demented", "ad"), "DEM"),
    },
}
