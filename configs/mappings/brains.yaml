# `cogdat` of the R package RRMLRfMC: a row for each year, with the state before it (prstate) and after it (custate).
name: brains
waves:
  pr: {month: {from: visitno, unit: years, offset: -12}}
  cu: {month: {from: visitno, unit: years}}
columns:
  subject: ID
  baseline_age: {from: bagec, offset: 72}
  dx: {from: "{wave}state", codes: {1: CN, 2: MCI, 3: MCI, 4: MCI, 5: DEM, 6: null, 7: null}}
  death_month: {from: visitno, unit: years, when: {custate: 6}}
features:
  # Carrying an e4 allele, which is not the count that the standard `apoe4` holds.
  apoe4_carrier: {from: apoe4, modality: static}
  family_history: {from: famhx, missing: [9], modality: static}
  hypertension: {from: HBP, modality: static}
  low_education: {from: lowed, modality: static}
rules:
  diagnosis: The states are undocumented. They are read as 1 CN, 2 to 4 MCI, 5 DEM, 6 death and 7 dropout.
