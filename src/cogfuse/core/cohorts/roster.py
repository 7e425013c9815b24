"""Who a model has seen, so that they are never scored."""

import re
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd
from pydantic import BaseModel

from cogfuse.core.cohorts.cohort import Cohort
from cogfuse.core.outputs import digest_of

# Ids that name their study, whatever the cohort is called. The group is the id within the study.
STUDY_IDS = {
    "adni": re.compile(r"(?:adni)?\d{3}_?s_?(\d{4,5})"),
    "aibl": re.compile(r"aibl_?(\d+)"),
    "oasis3": re.compile(r"oas(?:is)?(3\d{4})"),
    "nacc": re.compile(r"nacc(\d{6})"),
}
FINGERPRINT_COLUMNS = ("age", "sex", "dx", "mmse")


class Person(BaseModel, frozen=True):
    study: str | None
    id: str
    fingerprint: str | None = None  # of the first visit


def identify(subject: str, study: str | None, fingerprint: str | None = None) -> Person:
    """One spelling for a person, whether given as a RID, a PTID or a BIDS label."""
    key = subject.strip().lower().removeprefix("sub-")
    study = re.sub(r"[\W_]+", "", study.lower()) if study else None
    for name, pattern in STUDY_IDS.items():
        if match := pattern.fullmatch(key):
            study, key = name, match[1]
            break
    if number := re.fullmatch(r"0*(\d+?)(?:\.0+)?", key):  # spreadsheets drop zeros and data frames add '.0'
        key = number[1]
    return Person(study=study, id=key, fingerprint=fingerprint)


def people_of(cohort: Cohort) -> dict[str, Person]:
    first = cohort.visits.drop_duplicates("subject").set_index("subject").reindex(columns=FINGERPRINT_COLUMNS)
    first["age"] = first["age"].astype(float).round(1)
    return {
        subject: identify(subject, cohort.study, digest_of(*map(str, values))[:16] if pd.notna(values[0]) else None)
        for subject, *values in first.itertuples()
    }


class Roster(BaseModel, frozen=True):
    """People, and the digests of their scans."""

    people: tuple[Person, ...] = ()
    scans: tuple[str, ...] = ()
    complete: bool = True  # false where a part came from an exported model, which names nobody

    @classmethod
    def of(cls, people: Iterable[Person], scans: Iterable[str] = ()) -> "Roster":
        return cls(people=tuple(sorted(set(people), key=repr)), scans=tuple(sorted(set(scans))))

    def __or__(self, other: "Roster") -> "Roster":
        both = Roster.of(self.people + other.people, self.scans + other.scans)
        return both.model_copy(update={"complete": self.complete and other.complete})

    def seen_in(self, cohort: Cohort) -> list[str]:
        """The subjects of `cohort` who are on the roster."""
        by_id = defaultdict(list)
        for known in self.people:
            by_id[known.id].append(known)
        namesakes = [
            (subject, person, known) for subject, person in people_of(cohort).items() for known in by_id[person.id]
        ]
        # Where most shared ids also share their first visit, two names stand for one study.
        agreement = defaultdict(list)
        for _, person, known in namesakes:
            if person.fingerprint and known.fingerprint:
                agreement[person.study, known.study].append(person.fingerprint == known.fingerprint)
        aliases = {studies for studies, same in agreement.items() if sum(same) > len(same) / 2}
        seen = {
            subject
            for subject, person, known in namesakes
            if None in (person.study, known.study)
            or person.study == known.study
            or (person.study, known.study) in aliases
        }
        return sorted(seen)
