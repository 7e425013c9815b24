"""ADNIMERGE's features, rebuilt from the tables by domain."""

import pytest

from cogfuse.core.errors import InputError
from tests.studies.downloads import imported, table

VISITS = {"RID": 1, "VISCODE2": ["bl", "m12", "m24"], "EXAMDATE": ["2006-01-01", "2007-01-01", "2008-01-01"]}
DXSUM = {"DXSUM.csv": table(**VISITS, DIAGNOSIS=2)}
TASKS = "TRAILS CUBE CLOCKCON CLOCKNO CLOCKHAN LION RHINO CAMEL DIGFOR DIGBACK REPEAT1 REPEAT2 ABSTRAN ABSMEAS"
TASKS += " DATE MONTH YEAR DAY PLACE CITY"
DEEP_PARTS = (17, 76, 18, 77, 61, 120, 16, 75, 53, 112, 42, 101, 12, 71, 11, 70, 65, 124, 128)
REGIONS = {
    **{f"ST{number}SV": 1000 for number in DEEP_PARTS},
    **{"ST10CV": 1_500_000, "ST29SV": 3100, "ST88SV": 3200, "ST24CV": 1700, "ST83CV": 1800, "ST26CV": 8000},
    **{"ST85CV": 8100, "ST40CV": 9000, "ST99CV": 9300, "ST37SV": 15000, "ST96SV": 14000, "ST30SV": 700, "ST89SV": 600},
    **{"ST127SV": 1500, "ST9SV": 1800, "ST1SV": 20000},  # the third and fourth ventricles and the brain stem
}
CEREBRUM = {"ST147SV": 200_000, "ST148SV": 210_000, "ST150SV": 220_000, "ST151SV": 230_000}


def with_table(folder, name, *overrides, config=None, **columns):
    return imported(folder, DXSUM | {f"{name}.csv": table(**VISITS | columns)}, *overrides, config=config)


@pytest.mark.parametrize("text", ["RID,GENOTYPE\n1,3/4\n", "RID,APGEN1,APGEN2\n1,3,4\n", "RID,GENOTYPE\n1,4-Mar\n"])
def test_one_e4_allele_in_each_spelling(tmp_path, text):
    assert imported(tmp_path, DXSUM | {"APOERES.csv": text}).column("apoe4") == [1, 1, 1]


def test_an_apoe_table_without_genotypes_is_named(tmp_path):
    with pytest.raises(InputError, match=r"APOERES\.csv .*GENOTYPE, APGEN1, APGEN2"):
        imported(tmp_path, DXSUM | {"APOERES.csv": "RID,APVOLUME\n1,5\n"})


def test_a_missing_code_is_not_a_score(tmp_path):
    found = with_table(tmp_path, "MMSE", MMSCORE=[-4, 27, -1], MMDATE=1)
    assert found.column("mmse") == [None, 27, None]
    assert found.noted("value blanked", "value") == ["-4", "-1"]


def test_the_sum_of_boxes_is_added_up_where_it_is_absent(tmp_path):
    boxes = dict.fromkeys(["CDORIENT", "CDJUDGE", "CDCOMMUN", "CDHOME", "CDCARE"], 0.5)
    found = with_table(tmp_path, "CDR", CDGLOBAL=0.5, CDRSB=[None, None, 7], CDMEMORY=[1, -1, 1], **boxes)
    assert found.column("cdrsb") == [3.5, None, 7]


def test_adas_comes_from_both_of_its_tables(tmp_path):
    old = {"ADASSCORES.csv": "RID,VISCODE,TOTAL11,TOTALMOD\n1,bl,10.67,18.67\n"}
    new = {"ADAS_ADNIGO23.csv": "RID,VISCODE2,TOTSCORE,TOTAL13\n1,m24,15,25\n"}
    found = imported(tmp_path, DXSUM | old | new)
    assert (found.column("adas11"), found.column("adas13")) == ([10.67, None, 15], [18.67, None, 25])


def test_ravlt_scores_come_from_clean_trials(tmp_path):
    trials = {"AVTOT1": [7, 2, 4], "AVTOT2": [5, 1, -1], "AVTOT3": 1, "AVTOT4": 1, "AVTOT5": [3, 0, 8]}
    found = with_table(tmp_path, "NEUROBAT", **trials, AVTOT6=9, AVTOTB=9, AVDEL30MIN=[6, 0, 2], AVDELTOT=15)
    assert found.column("ravlt_immediate") == [17, 5, None]
    assert found.column("ravlt_learning") == [-4, -2, 4]
    assert found.column("ravlt_forgetting") == [-3, 0, 6]
    assert found.column("ravlt_percent_forgetting") == [-100, None, 75]


def test_faq_items_are_codes_not_points(tmp_path):
    items = ["FAQFORM", "FAQSHOP", "FAQGAME", "FAQBEVG", "FAQMEAL", "FAQEVENT", "FAQTV", "FAQREM", "FAQTRAVL"]
    found = with_table(tmp_path, "FAQ", FAQFINAN=[5, 4, -1], **{name: [1, 3, 0] for name in items})
    assert found.column("faq") == [3, 11, None]


@pytest.mark.parametrize(("education", "scores"), [(16, [30, 23, 19]), (12, [30, 24, 19])])
def test_moca_is_scored_from_its_items(tmp_path, education, scores):
    items = {name: ["Correct", 1, None] for name in TASKS.split()}
    items |= {f"SERIAL{n}": [1, int(n < 3), 1] for n in range(1, 6)}
    items |= {f"DELW{n}": [1, [1, 2, 3, 0, 0][n - 1], 1] for n in range(1, 6)}
    (tmp_path / "PTDEMOG.csv").write_text(f"RID,VISCODE,PTEDUCAT\n1,sc,{education}\n")
    found = with_table(tmp_path, "MOCA", **items, LETTERS=[1, 2, 0], FFLUENCY=[11, 10, 20], MOCA=[None, None, 19])
    assert found.column("moca") == scores


ELECSYS = {"ABETA42": [2500, 900, None], "TAU": [None, 250, 300], "COMMENT": ["Tau<80", None, "PTau<8"], "PTAU": None}


def test_elecsys_values_beyond_the_range_become_the_limit(tmp_path):
    found = with_table(tmp_path, "UPENNBIOMK_ROCHE_ELECSYS", **ELECSYS)
    assert found.column("abeta") == [1700, 900, None]
    assert (found.column("tau"), found.column("ptau")) == ([80, 250, 300], [None, None, 8])
    assert sorted(found.noted("value clipped", "value")) == ["2500", "<8", "<80"]
    assert imported(tmp_path, {}, config="paper").column("abeta") == [None, 900, None]
    assert imported(tmp_path, {}, "studies.adni.limit_csf=false").column("abeta") == [2500, 900, None]


def test_alzbio3_is_never_pooled_with_elecsys(tmp_path):
    master = {"UPENNBIOMK_MASTER.csv": table(**VISITS, BATCH="MEDIAN", ABETA=210, TAU=90, PTAU=30)}
    assert imported(tmp_path, DXSUM | master).column("abeta") == [None] * 3
    found = with_table(tmp_path, "UPENNBIOMK_ROCHE_ELECSYS", **ELECSYS)
    assert found.column("abeta") == [1700, 900, None]
    assert "AlzBio3" in found.ignored("UPENNBIOMK_MASTER.csv")


def test_av45_is_florbetapir_that_did_not_fail(tmp_path):
    scans = {"TRACER": ["FBP", "FBB", "FBP"], "SUMMARY_SUVR": [1.2, 1.3, 1.4], "qc_flag": [2, 2, 0]}
    assert with_table(tmp_path, "UCBERKELEY_AMY_6MM", **scans).column("av45") == [1.2, None, None]


def test_fdg_is_the_ratio_of_two_rows(tmp_path):
    text = """
    RID,VISCODE2,EXAMDATE,ROINAME,MEAN
    1,bl,2006-01-09,Top50PonsVermis,1.25
    1,bl,2006-01-09,MetaROI,1.5
    1,m12,2007-01-09,MetaROI,1.4
    """
    assert imported(tmp_path, DXSUM | {"UCBERKELEYFDG_8mm_02_17_23_05Jan2026.csv": text}).column("fdg") == [
        1.2,
        None,
        None,
    ]


def test_the_seven_volumes_are_adnimerges_sums(tmp_path):
    found = with_table(tmp_path, "UCSFFSX7", **REGIONS | {"ST89SV": [600, None, 600]}, **CEREBRUM, FSVER="7.4.1")
    expected = {"hippocampus": 6300, "entorhinal": 3500, "fusiform": 16100, "middle_temporal": 18300, "icv": 1_500_000}
    assert {name: found.column(name)[0] for name in expected} == expected
    assert found.column("ventricles") == [30300, None, 30300]
    assert found.column("whole_brain")[0] == 860_000 + 19_000 + 6300
    assert found.cohort.freesurfer == ("7.4",)


def test_a_freesurfer_table_alone_is_a_cohort(tmp_path):
    found = imported(tmp_path, {"UCSFFSX7.csv": table(**VISITS, **REGIONS)})
    assert (found.column("month"), found.column("hippocampus")) == ([0, 11.99, 23.98], [6300] * 3)


def test_version_4_3_has_other_columns_for_the_cerebrum(tmp_path):
    found = with_table(tmp_path, "UCSFFSX_11_02_15", **REGIONS, ST19SV=2e5, ST78SV=2e5, ST20SV=2e5, ST79SV=2e5)
    assert (found.column("whole_brain")[0], found.cohort.freesurfer) == (825_300, ("4.3",))


def test_each_volume_follows_its_own_quality_rating(tmp_path):
    ratings = {
        "OVERALLQC": ["Partial", "Hippocampus Only", None],
        "TEMPQC": ["Fail", None, None],
        "VENTQC": ["Pass", None, "Fail"],
        "LHIPQC": ["Pass", "Pass", "Fail"],
    }
    found = with_table(tmp_path, "UCSFFSX51", **REGIONS, **CEREBRUM, **ratings)
    assert found.column("hippocampus") == [6300, 6300, None]
    assert found.column("entorhinal") == [None, None, 3500]
    assert found.column("ventricles") == [30300, None, None]
    assert found.column("whole_brain") == [885_300, None, 885_300]


def test_of_two_scans_of_a_visit_the_better_is_kept(tmp_path):
    text = """
    RID,VISCODE2,EXAMDATE,IMAGETYPE,OVERALLQC,RUNDATE,ST10CV
    1,sc,2005-12-20,Accelerated T1,Partial,2012-01-01,1400001
    1,sc,2005-12-22,Non-Accelerated T1,Pass,2012-01-01,1400002
    1,m12,2007-01-01,Non-Accelerated T1,Pass,2014-01-01,1400003
    1,m12,2007-01-01,Accelerated T1,Pass,2012-01-01,1400004
    1,m12,2007-01-01,Accelerated T1,Pass,2013-01-01,1400005
    """
    assert imported(tmp_path, DXSUM | {"UCSFFSX51.csv": text}).column("icv") == [1400002, 1400005, None]


def test_freesurfer_7_stands_alone_and_the_longitudinal_stream_is_not_used_unasked(tmp_path):
    files = {
        "UCSFFSX7.csv": "RID,VISCODE2,ST10CV\n1,bl,1400007\n",
        "UCSFFSX6.csv": table(**VISITS, ST10CV=1400006),
        "UCSFFSL51.csv": table(**VISITS, ST10CV=1400005),
    }
    found = imported(tmp_path, DXSUM | files)
    assert found.column("icv") == [1400007, None, None]
    assert "later scans" in found.ignored("UCSFFSL51.csv")
    mixed = imported(tmp_path, {}, "studies.adni.mix_freesurfer=true")
    assert (mixed.column("icv"), mixed.cohort.freesurfer) == ([1400007, 1400006, 1400006], ("6.0", "7"))
    assert imported(tmp_path, {}, "longitudinal=true").column("icv") == [1400005] * 3


def test_the_diagnosis_can_come_from_the_cdr(tmp_path):
    found = with_table(tmp_path, "CDR", "diagnosis=cdr", CDGLOBAL=[0, 1, -1])
    assert found.column("dx") == ["CN", "DEM"]
