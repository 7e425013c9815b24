# AIBL's tables, as LONI releases them.
file: 'aibl_(?P<name>[a-z0-9]+)(?:_(?P<release>.*))?'
keys: [RID, SITEID, VISCODE, EXAMDATE]
tables:
  mmse:
    names: [mmse]
    columns:
      mmse: {from: MMSCORE, missing: &absent [-4, -1]}
  cdr:
    names: [cdr]
    columns:
      cdr: {from: CDGLOBAL, missing: *absent}
  diagnosis:
    names: [pdxconv]
    columns:
      dx: {from: DXCURREN, codes: {1: CN, 2: MCI, 3: DEM}, missing: *absent}
  demographics:
    names: [ptdemog]
    also: [PTDOB]
    columns:
      sex: {from: PTGENDER, codes: {1: male, 2: female}, missing: *absent}
  apoe:
    names: [apoeres]
    columns:
      apoe4: {from: [GENOTYPE, APGEN1, APGEN2], genotype: true, missing: *absent}
  # Opened only if a visit has no date in the tables above.
  dates of tests: {names: [neurobat]}
  dates of 3 T scans: {names: [mri3meta]}
  dates of 1.5 T scans: {names: [mrimeta]}
