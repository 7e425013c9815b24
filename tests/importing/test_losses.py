"""Nothing is lost without a word, and no reading is chosen where the file allows two."""

import pandas as pd
import pytest

from cogfuse import InputError, import_cohort, read_cohort


def people(count, row="{n},0,28"):
    return "".join(f"{row.format(n=n)}\n" for n in range(count))


def test_facts_reach_the_visits_from_any_row(imported):
    text = (
        "subject,date,birth_date,sex,education,site,mmse\n"
        "a,,1950-01-01,F,12,Lyon,\na,2020-01-01,,,,,29\na,2021-01-01,,,,,28\n"
        "b,2020-01-01,,,,,25\nb,2021-01-01,,,,,24\nb,2022-01-01,1940-01-01,M,8,Nice,\n"
    )
    visits, _ = imported(text)
    assert visits[["age", "sex", "education", "site"]].round().fillna("").values.tolist() == [
        [70, "female", 12, "Lyon"],
        [71, "female", 12, "Lyon"],
        [80, "male", "", ""],  # a forecast from this visit must not know what was recorded later
        [81, "male", 8, "Nice"],
    ]
    with pytest.raises(InputError, match="lines 2 and 8: subject a has two values of 'sex'"):
        imported(text + "a,,,M,,,\n")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x{n},,20", "rows have no date or time, and held mmse"),
        ("x{n},0,illegible", r"values of 'mmse' are no number \(illegible\)"),
        ("x{n},0,4{n}", "values of 'mmse' are outside its scale"),
    ],
)
def test_a_small_loss_is_told_and_a_large_one_stops(tmp_path, warned, row, message):
    path = tmp_path / "t.csv"
    path.write_text("subject,month,mmse\n" + people(6) + people(1, row))
    assert len(import_cohort(path).people) == 6
    assert "line 8: 1 of 7" in warned.text
    path.write_text("subject,month,mmse\n" + people(6) + people(3, row))
    with pytest.raises(InputError, match=f"lines 8, 9, 10: 3 of 9 {message}.*max_loss=1"):
        import_cohort(path)
    assert len(import_cohort(path, overrides=["max_loss=1"]).people) == 6


@pytest.mark.parametrize(
    ("cells", "moca", "message"),
    [
        ("0,Positive,", "x", "1 of 1 values of 'x' are no number"),
        ("0,99,", "x", "1 of 1 values of 'moca' are outside its scale"),
        (",20,", "x", "1 of 1 values of 'moca' are on rows without a time"),
        ("0,20,", {"sum": ["x", "y"]}, "1 of 1 values of 'moca' lack a part"),
    ],
)
def test_a_mapped_column_of_which_nothing_is_left_is_an_error(imported, cells, moca, message):
    with pytest.raises(InputError, match=message):
        imported("subject,mmse,month,x,y\n" + people(5, "{n},28,0,,") + f"z,28,{cells}\n", {"columns": {"moca": moca}})


def test_a_column_that_new_patients_lack_and_one_without_a_name_are_told_of(tmp_path, warned):
    (tmp_path / "t.csv").write_text("subject,month,mmse,MoCA total,apoe4,\na,0,28,,not done,22\n")
    import_cohort(tmp_path / "t.csv", mapping={"columns": {"moca": "MoCA total"}})
    assert "apoe4, moca: it holds no value" in warned.text
    assert "number 6: it has no name, and holds '22'" in warned.text


def test_missing_codes_are_no_loss_however_many(imported):
    assert (
        len(imported("subject,month,mmse\n" + people(2) + people(5, "x{n},0,99") + people(5, "y{n},0,refused"))[0]) == 2
    )


CALENDAR = "subject,date,month,mmse\na,2020-11-03,11,29\na,2021-06-10,6,26\na,2022-02-01,2,22\n"


def test_time_follows_the_dates_where_month_is_the_calendars(imported, tmp_path, draft_of):
    visits, _ = imported(CALENDAR)
    assert visits[["month", "mmse"]].round().values.tolist() == [[0, 29], [7, 26], [15, 22]]
    with pytest.raises(InputError, match="'month' is the calendar month"):
        imported(CALENDAR, {"columns": {"month": "month"}})
    (tmp_path / "t.csv").write_text(CALENDAR.replace("subject", "id"))
    assert "month" not in draft_of(tmp_path / "t.csv")["columns"]


@pytest.mark.parametrize(
    ("clock", "first", "second"), [("date", "2021-01-01", "2020-06-01"), ("age", "71", "70"), ("age", "71.2", "70.5")]
)
def test_clocks_that_disagree_on_order_are_refused(imported, clock, first, second):
    with pytest.raises(InputError, match=f"lines 2 and 3: from month 0 to 6, the {clock} of subject a goes back"):
        imported(f"subject,month,{clock},mmse\na,0,{first},29\na,6,{second},26\n")


def test_one_age_that_falls_among_many_is_doubted(imported):
    text = "subject,month,age,mmse\n" + people(5, "{n},0,70.6,28\n{n},3,70,28") + "z,0,80,28\nz,12,79,28\n"
    audit = imported(text)[1]
    assert audit.loc[audit["action"] == "value doubted", ["line", "value"]].values.tolist() == [[13, "79"]]


@pytest.mark.parametrize(
    ("typed", "kept"),
    [((70, 71, 27), [70, 71, 0]), ((7, 71, 72), [0, 71, 72]), ((70, 99, 72), [70, 0, 72]), ((87, 79), [0, 0])],
)
def test_a_mistyped_age_reaches_no_model(imported, warned, tmp_path, typed, kept):
    rows = "".join(f"z,{12 * year},{age},28\n" for year, age in enumerate(typed))
    visits, audit = imported("subject,month,age,mmse\n" + people(5, "{n},0,70,28\n{n},48,75,28") + rows)
    assert list(audit.loc[audit["action"] == "value blanked", "subject"]) == ["z"] * kept.count(0)
    assert "is kept" not in warned.text
    for table in (visits, read_cohort(tmp_path / "clinic.csv").visits):
        assert list(table["age"].fillna(0)) == [70, 75] * 5 + kept
    assert "counts as missing. Check z" in warned.text


def test_the_age_at_baseline_on_every_row_is_no_slip_to_blank(imported):
    with pytest.raises(InputError, match="'month' and 'age' disagree"):
        imported("subject,month,age,mmse\n" + people(5, "{n},0,70,28\n{n},6,70,28") + "z,0,70,28\nz,96,70,28\n")


def test_one_column_of_day_numbers_shows_the_origin_of_the_others(imported):
    assert imported("subject,date,birth_date,mmse\na,43831,14611,28\n")[0]["age"].round().item() == 80
    with pytest.raises(InputError, match="date_origin"):
        imported("subject,date,birth_date,mmse\na,2020-01-01,14611,28\n")


def test_a_death_known_to_the_month_follows_a_visit_in_that_month(imported):
    visits, audit = imported("subject,date,death_date,mmse\na,2020-01,,28\na,2020-11-28,2020-11,20\n")
    assert visits["visit_date"][0] == "2020-01-15"
    assert visits["death_month"][1] == visits["month"][1]
    assert "15th" in audit.loc[audit["action"] == "rule", "reason"].item()


@pytest.mark.parametrize(
    ("table", "mmse"),
    [
        (
            {"id": [1, 1], "date": ["2020-01-01", "2021-01-01"], "mmse_1": 5, "mmse_2": 4, "mmse_total": 29},
            "mmse_total",
        ),
        ({"id": [1, 1], "date": ["2020-01-01", "2021-01-01"], "mmse_1": 25, "mmse_2": 24}, None),
        ({"id": [1, 2], "mmse_1": 5, "mmse_2": 4, "MMSE score": 29}, "MMSE score"),
        ({"id": [1, 2], "mmse_1": 5, "mmse_2": 4, "race___1": 0, "race___2": 1}, None),
        ({"id": [1, 2], "mmse_1": 28, "mmse_2": 26}, "mmse_{wave}"),
    ],
)
def test_items_are_told_from_waves(draft_of, table, mmse):
    draft = draft_of(pd.DataFrame(table))
    assert (draft["columns"].get("mmse"), "waves" in draft) == (mmse, mmse == "mmse_{wave}")


def test_a_clinics_own_words_are_matched(draft_of):
    names = ["Hosp No", "Appt date", "CDR (sum of boxes)", "CSF p-tau (pg/mL)", "Tau (plasma)", "Final Dx"]
    table = pd.DataFrame([["a", "2020-01-01", 4, 30, 2, "AD"]] * 4, columns=names)
    columns = draft_of(table.assign(**{"Consensus Dx": ["AD dementia", "SCD", "aMCI", "Depression"]}))["columns"]
    assert set(columns) == {"subject", "date", "cdrsb", "ptau", "dx"}
    assert columns["dx"]["codes"] == {"AD dementia": "DEM", "SCD": "CN", "aMCI": "MCI", "Depression": "?"}


def test_nd_is_no_diagnosis_until_the_mapping_says_which(imported):
    with pytest.raises(InputError, match="'ND': not a known code"):
        imported("subject,month,dx\na,0,ND\nb,0,Demented\n")


def test_box_scores_are_no_global_cdr_and_school_levels_no_years(imported, draft_of):
    with pytest.raises(InputError, match="Map it as 'cdrsb'"):
        imported("subject,month,cdr\n" + people(20, "{n},0,1") + "z,0,6.5\n")
    levels = "subject,mmse,education\n" + people(10, "a{n},28,1\nb{n},28,5")
    with pytest.raises(InputError, match="codes for levels"):
        imported(levels)
    assert imported(levels, {"columns": {"education": {"unit": "years"}}})[0]["education"].max() == 5
    columns = draft_of(pd.DataFrame({"id": range(20), "CDR": [1, 4.5] * 10, "Educ": [1, 5] * 10}))["columns"]
    assert (columns["cdrsb"], columns["education"]["codes"]) == ("CDR", {"1": "?", "5": "?"})
