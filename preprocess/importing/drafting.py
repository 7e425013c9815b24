"""Writes a first mapping for a table whose columns are not the standard ones, for its user to check and fill in."""

import json
import re

import pandas as pd

from cogfuse.core.cohorts.features import SPELLINGS, STANDARD_FEATURES
from cogfuse.core.errors import InputError
from cogfuse.core.sheets import Sheet
from cogfuse.preprocess.importing.codes import e4_alleles
from cogfuse.preprocess.importing.mapping import TARGETS, TO_FILL, WAVE

# Column keys that suggest a standard column, besides its own name.
LIKELY = {
    "subject": r"(subject|subj|patient|pat|participant|person|study|record)_?(id|no|nr|number|code)?|id|pid|ptid|rid",
    "date": r"(visit|exam|assessment|test)_?date|date_of_(visit|exam|assessment)|datum",
    "month": r"(months?|days|weeks|years|time)(_(since|from)_\w+|_bl)?",
    "age": r"age_(at_)?visit|visit_age|age_years",
    "baseline_age": r"age_(at_)?(baseline|bl|entry)",
    "birth_date": r"dob|date_of_birth|birthdate|birthday",
    "birth_year": r"yob|year_of_birth",
    "sex": r"gender|m/f",
    "education": r"edu|educ|(years_of_education|education_years|edu_years)",
    "apoe4": r"apoe(_?e4)?(_genotype)?",
    "dx": r"diagnosis|diag",
    "mmse": r"mmse_?(total|score)|mmscore",
    "moca": r"moca_?(total|score)",
    "cdrsb": r"cdr[-_]?(sb|sob|sum)",
    "cdr": r"cdr_?global|global_cdr",
    "hippocampus": r"hippocamp\w+_vol\w*|hippo",
    "icv": r"etiv|tiv|intracranial_volume",
    "site": r"cent(re|er)",
}
IN_A_WAVE = re.compile(r"(?i)(?P<stem>.+?)(?P<wave>[_. ](?:bl|baseline|(?:w|wave|v|visit|t|m|y|fu)?_?\d{1,3}))")
UNIT_NOTE = re.compile(r"_?[(\[].*[)\]]$")
MOST_CODES = 12
MOST_LISTED = 200
INTRODUCTION = """\
# A draft, matched by column names alone: check each line and replace each question mark, then pass it as --mapping.
# On the left is cogfuse's name, on the right yours. Time is a `date`, a `month` with its unit, or else `age`.
"""


def suggestions(sheet: Sheet) -> dict[str, str]:
    """For each standard column that some name suggests, that name's key."""
    found: dict[str, str] = {}
    for key, (stem, _) in _waves(sheet)[1].items():
        bare = UNIT_NOTE.sub("", stem)
        target = next((t for t in TARGETS if bare == t or re.fullmatch(LIKELY.get(t, t), bare)), None)
        if target and (target not in found or bare == target):
            found[target] = key
    return found


def draft_mapping(sheet: Sheet) -> str:
    """The text of a mapping file."""
    (waves, names), found = _waves(sheet), suggestions(sheet)
    lines = [f"waves: {_yaml(waves)}"] if waves else []
    lines.append("columns:")
    if "subject" not in found:
        lines.append(f'  subject: "{TO_FILL}"  # the column of ids')
    if not {"month", "date"} & set(found):
        lines.append(
            f'  month: {{from: "{TO_FILL}", unit: "{TO_FILL}"}}  # days, months or years; or write `date: COLUMN`'
        )
    for target in sorted(found, key=TARGETS.index):
        column, note = _column(sheet, target, found[target])
        written = names[found[target]][1]
        lines.append(f"  {target}: {_yaml({'from': written, **column} if column else written)}{note}")
    others = [names[key] for key in names if key not in found.values()][:MOST_LISTED]
    if others:
        lines += ["# Other predictors. Take none that summarises the future, such as a final diagnosis."]
        lines += ["features:  # a modality is static (fixed at baseline), cognition, mri, or a word of your own"]
        lines += [f"  # {_yaml(stem)}: {_yaml({'from': written, 'modality': TO_FILL})}" for stem, written in others]
    return INTRODUCTION + "\n".join(lines) + "\n"


def _waves(sheet: Sheet) -> tuple[list[str], dict[str, tuple[str, str]]]:
    """The waves, if names repeat with endings such as _w1, and each distinct column's stem and name in a mapping."""
    split = {key: match for key in sheet.cells if (match := IN_A_WAVE.fullmatch(key))}
    stems = pd.Series({key: match["stem"] for key, match in split.items()}, dtype=object)
    repeated = stems[stems.duplicated(keep=False)]
    later = set(repeated.index[repeated.duplicated()])
    names = {}
    for key in sheet.cells:
        if key not in repeated:
            names[key] = (key, sheet.headers[key])
        elif key not in later:
            names[key] = (repeated[key], f"{repeated[key]}_{WAVE}")
    return list(dict.fromkeys(split[key]["wave"][1:] for key in repeated.index)), names


def _column(sheet: Sheet, target: str, key: str) -> tuple[dict[str, object], str]:
    """What the values leave open, and a comment that says how to settle it."""
    try:
        text, numbers = sheet.text(key).dropna(), sheet.numbers(key, strict=False).dropna()
    except InputError:  # the import itself will say what is wrong with this column
        return {}, ""
    if target in SPELLINGS and not text.str.lower().isin(list(SPELLINGS[target])).all():
        codes = {code: SPELLINGS[target].get(code.lower(), TO_FILL) for code in sorted(text.unique())[:MOST_CODES]}
        return {"codes": codes}, f"  # {', '.join(dict.fromkeys(SPELLINGS[target].values()))} or null"
    if target == "apoe4" and e4_alleles(text).notna().any():
        return {"genotype": True}, ""
    if target == "month" and not key.startswith("month"):
        return {"unit": TO_FILL}, "  # days, weeks, months or years"
    feature = STANDARD_FEATURES.get(target)
    if feature and feature.unit == "mm3" and numbers.median() < feature.low:
        return {"unit": TO_FILL}, "  # too small for mm3: cm3, mL or L"
    return {}, ""


def _yaml(value: object) -> str:
    """JSON is YAML on one line, in which any name stays text."""
    return json.dumps(value, ensure_ascii=False)
