"""Dates as people write them. The order of day and month is stated or proved, never guessed."""

import re
from datetime import date, timedelta

MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:length]: number for number, name in enumerate(MONTH_NAMES.split(), 1) for length in (3, 4, 9)}
WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
CLOCK = re.compile(r"(?:,?\s+|t|_)(?:\d{1,2}:\d\d|\d\d_\d\d_\d\d).*$")
YEAR_FIRST = re.compile(r"(\d{4})[-/. ]+(\d{1,2})[-/. ]+(\d{1,2})\.?|(\d{4})(\d\d)(\d\d)")
YEAR_LAST = re.compile(r"(\d{1,2})[-/. ]+(\d{1,2})[-/. ]+(\d{4}|\d\d)\.?")
DAY_THEN_NAME = re.compile(r"(?P<day>\d{1,2})(?:st|nd|rd|th)?[-/. ]*(?P<name>[a-z]+)[-/., ]*(?P<year>\d{4}|\d\d)")
NAME_THEN_DAY = re.compile(r"(?P<name>[a-z]+)[-/. ]*(?P<day>\d{1,2})(?:st|nd|rd|th)?[-/., ]+(?P<year>\d{4}|\d\d)")
# A date that lost its format in a spreadsheet shows as days since this one.
SPREADSHEET_EPOCH = date(1899, 12, 30)
SPREADSHEET_DAYS = re.compile(r"([1-6]\d{4})(?:[.,]\d+)?")
YEARS = range(1850, 2200)


def parse_date(text: str, order: str, latest_year: int) -> date | None:
    """None if `text` is no date. `order` is 'dmy' or 'mdy'; a two-digit year is the last one up to `latest_year`."""
    text = CLOCK.sub("", WEEKDAY.sub("", text.lower()))
    if match := YEAR_FIRST.fullmatch(text):
        year, month, day = filter(None, match.groups())
    elif match := YEAR_LAST.fullmatch(text):
        day, month, year = match.group(1, 2, 3) if order == "dmy" else match.group(2, 1, 3)
    elif match := DAY_THEN_NAME.fullmatch(text) or NAME_THEN_DAY.fullmatch(text):
        day, month, year = match["day"], str(MONTHS.get(match["name"], 0)), match["year"]
    elif match := SPREADSHEET_DAYS.fullmatch(text):
        return SPREADSHEET_EPOCH + timedelta(days=int(match[1]))
    else:
        return None
    full_year = int(year) if len(year) == 4 else latest_year - (latest_year - int(year)) % 100
    try:
        return date(full_year, int(month), int(day)) if full_year in YEARS else None
    except ValueError:
        return None
