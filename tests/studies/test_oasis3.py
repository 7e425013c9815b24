import pytest

from cogfuse.core.errors import InputError
from tests.studies.downloads import imported, table

CDR = "OASIS3_data_files/scans/UDSb4-Form_B4/resources/csv/files/OASIS3_UDSb4_cdr.csv"
FILES = {
    CDR: """
    OASISID,OASIS_session_label,days_to_visit,age at visit,MMSE,CDRSUM,CDRTOT,dx1
    OAS30001,OAS30001_UDSb4_d0000,0000,65.19,28,0,0,Cognitively normal
    OAS30001,OAS30001_UDSb4_d0400,0400,66.29,26,2.5,0.5,"AD Dementia"
    OAS30002,OAS30002_UDSb4_d0000,0,70,30,0,0,No dementia
    OAS30002,OAS30002_UDSb4_d0400,,71.1,29,0,0,No dementia
    OAS30002,OAS30002_UDSb4_d-39520,-39520,-38,29,0,0,No dementia
    """,
    "OASIS3_data_files/demo/csv/OASIS3_demographics_v1.1.csv": """
    OASISID,AgeatEntry,AgeatDeath,GENDER,EDUC,APOE
    OAS30001,65.2,75.2,2,12,34.0
    OAS30002,70,,1,18,23
    """,
}


def test_a_nested_download_with_two_tables_loads(tmp_path):
    found = imported(tmp_path, FILES)
    assert found.cohort.study == "oasis3"
    assert found.column("month") == [0, 13.14, 0, 13.14]
    assert found.column("age") == [65.2, 66.3, 70, 71.1]
    assert found.column("dx") == ["CN", "DEM", "CN", "CN"]
    assert (found.column("cdr", "OAS30001"), found.column("cdrsb", "OAS30001")) == ([0, 0.5], [0, 2.5])
    assert (found.column("apoe4"), found.column("death_month")) == ([1, 1, 0, 0], [120, 120, None, None])
    assert found.noted("row dropped", "line") == [6]


def test_scans_join_the_nearest_visit_of_their_own_person(tmp_path):
    results = """
    Subject,MR_session,FS QC Status,version,IntraCranialVol,TOTAL_HIPPOCAMPUS_VOLUME
    OAS30001,OAS30001_MR_d0129,Passed,5.3.0-HCP,1400001,7001
    OAS30001,OAS30001_MR_d900,Passed with edits,5.3.0-HCP,1400002,6500
    OAS30002,OAS30002_MR_d0129,Passed,5.3.0-HCP,1600001,8000
    OAS30002,OAS30002_MR_d0400,Quarantined,5.0,1600009,8000
    OAS30002,OAS30002_MR_d0900,Passed,5.3.0-HCP,1600002,7900
    """
    images = {
        f"OAS30001_MR_d0129/anat{number}/NIFTI/sub-OAS30001_sess-d0129_{name}.nii.gz": ""
        for number, name in enumerate(["T2w", "run-02_T1w", "run-01_T1w"])
    }
    found = imported(tmp_path, FILES | {"OASIS3_Freesurfer_output.csv": results} | images)
    assert found.column("month") == [0, 13.14, 29.57] * 2
    assert found.column("scan_month") == [4.24, None, 29.57] * 2
    assert found.column("icv") == [1400001, None, 1400002, 1600001, None, 1600002]
    assert found.column("hippocampus", "OAS30001") == [7001, None, 6500]
    assert found.column("age", "OAS30002")[-1] == 72.46
    assert [scan and scan.split("d0129_")[-1] for scan in found.column("scan")] == ["run-01_T1w.nii.gz"] + [None] * 5
    assert found.cohort.freesurfer == ("5.3",)
    assert found.cohort.until(2).visits["icv"].isna().all()


WORDS = {
    "No dementia": "CN",
    "uncertain dementia": "MCI",
    "AD dem cannot be primary": "DEM",
    "uncertain- possible NON AD dem": "MCI",
    "Unc: ques. Impairment": "MCI",
    "0.5 in memory only": "MCI",
    "Incipient demt PTP": "MCI",
    "Incipient Non-AD dem": None,
    "ProAph w/o dement": None,
    "Non AD dem, Other primary": "DEM",
    "DLBD- primary": "DEM",
    "Vascular Demt  secondary": "DEM",
    "Frontotemporal demt. prim": "DEM",
    "Dementia/PD, primary": "DEM",
    "DAT": "DEM",
    "AD dem/FLD prior to AD dem": "DEM",
    "Q": None,
    ".": None,
    "something new": None,
}


def test_each_free_text_diagnosis(tmp_path):
    text = table(OASISID="OAS30001", days_to_visit=range(0, 365 * len(WORDS), 365), MMSE=25, dx1=list(WORDS))
    found = imported(tmp_path, {CDR: text})
    assert found.column("dx") == list(WORDS.values())
    assert "something new" in found.noted("value blanked", "value")
    assert "are MCI" in found.cohort.notes["rules"]["diagnosis"]
    assert imported(tmp_path, {}, "studies.oasis3.uncertain=null").column("dx")[:3] == ["CN", None, "DEM"]


def test_the_diagnosis_has_one_source_which_can_be_chosen(tmp_path):
    flags = """
    OASISID,days_to_visit,NORMCOG,DEMENTED,MCIAMEM,MCINON2,IMPNOMCI
    OAS30001,407,0,0,,1,
    OAS30002,0,0,0,0,0,1
    OAS30002,400,1,1,,,
    """
    files = FILES | {"OASIS3_UDSd1_diagnoses.csv": flags}
    assert imported(tmp_path, files).column("dx") == [None, "MCI", None, None]
    assert imported(tmp_path, {}, "studies.oasis3.diagnosis=dx1").column("dx") == ["CN", "DEM", "CN", "CN"]
    assert imported(tmp_path, {}, "diagnosis=cdr").column("dx") == ["CN", "MCI", "CN", "CN"]


def test_asking_for_flags_that_are_not_there_is_refused(tmp_path):
    with pytest.raises(InputError, match="UDSd1"):
        imported(tmp_path, FILES, "studies.oasis3.diagnosis=d1")


def test_other_forms_join_a_close_visit_and_nothing_is_copied_back(tmp_path):
    forms = {
        "OASIS3_UDSc1_cognitive_assessments.csv": "OASISID,days_to_visit,mocatots\nOAS30001,14,24\nOAS30001,200,22\n",
        "OASIS3_UDSa1_participant_demo.csv": "OASISID,days_to_visit,MARISTAT\nOAS30001,400,2\n",
    }
    found = imported(tmp_path, FILES | forms)
    assert found.column("month", "OAS30001") == [0, 6.57, 13.14]
    assert found.column("moca", "OAS30001") == [25, 23, None]
    assert found.column("married", "OAS30001") == [None, None, 0]


def test_the_old_exports_are_known_by_their_headers(tmp_path):
    files = {
        "user_3_4_2019.csv": """
        ADRC_ADRCCLINICALDATA ID,Subject,mmse,ageAtEntry,cdr,dx1,sumbox,apoe
        OAS30001_ClinicalData_d0000,OAS30001,28,65,0,Cognitively normal,0,44
        OAS30001_ClinicalData_d0731,OAS30001,22,65,1,DAT,5,44
        """,
        "user_3_4_2019_subjects.csv": "Subject,M/F,Hand,Education\nOAS30001,F,R,14\n",
    }
    found = imported(tmp_path, files)
    assert (found.column("age"), found.column("dx"), found.column("cdrsb")) == ([65, 67], ["CN", "DEM"], [0, 5])
    assert [found.column(name)[0] for name in ("sex", "education", "apoe4")] == ["female", 14, 2]
