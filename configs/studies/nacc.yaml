# NACC's investigator file. Only these columns are read, so none that summarises a person's future gets through.
file: '(?P<name>investigator|commercial)(?:_ftldlbd)?_nacc(?P<release>\d+)[a-z]?'
keys: [NACCID, VISITYR, VISITMO, VISITDAY, VISITDATE]
tables:
  visits:
    names: [investigator, commercial]
    known_by: [naccid, visityr|visitdate|naccfdys, naccudsd|cdrglob|cdrsum|naccmmse|naccmoca|mocatots]
    also: [NACCADC, BIRTHYR, BIRTHMO, NACCYOD, NACCMOD]
    columns:
      days: NACCFDYS
      age: {from: NACCAGE, missing: [888, 999]}
      entry_age: {from: NACCAGEB, missing: [888, 999]}
      sex: {from: [NACCSEX, SEX], codes: {1: male, 2: female}, missing: [8, 9]}
      education: {from: EDUC, missing: 99}
      married: {from: MARISTAT, codes: {1: 1, 2: 0, 3: 0, 4: 0, 5: 0, 6: 0}, missing: 9}
      apoe4: {from: NACCNE4S, missing: 9}
      dx: {from: NACCUDSD, codes: {1: CN, 2: impaired, 3: MCI, 4: DEM, 8: impaired}}
      mmse: {from: NACCMMSE, missing: [88, 95, 96, 97, 98]}
      cdrsb: {from: CDRSUM, missing: 99}
      cdr: {from: CDRGLOB, missing: 99}
      moca: {from: NACCMOCA, missing: [88, 99]}
      raw_moca: {from: MOCATOTS, missing: 88}
      faq:
        sum: [BILLS, TAXES, SHOPPING, GAMES, STOVE, MEALPREP, EVENTS, PAYATTN, REMDATES, TRAVEL]
        codes: {0: 0, 1: 1, 2: 2, 3: 3}
        missing: [8, 9]
    otherwise:
      apoe4: {from: NACCAPOE, codes: {1: 0, 2: 1, 3: 0, 4: 2, 5: 1, 6: 0}, missing: 9}
