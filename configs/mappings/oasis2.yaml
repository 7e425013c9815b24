# oasis_longitudinal.csv or .xlsx. Its `Group` is the final outcome, so it is left out.
name: oasis2
recognise: [Subject ID, MR Delay, CDR, eTIV, nWBV]
diagnosis: cdr
columns:
  subject: Subject ID
  month: {from: MR Delay, unit: days}
  age: Age
  sex: M/F
  education: EDUC
  mmse: MMSE
  freesurfer: MRI ID
  cdr: CDR
  icv: {from: eTIV, unit: cm3}
  whole_brain: {product: [nWBV, eTIV], unit: cm3}
features:
  ses: {from: SES, modality: static, low: 1, high: 5}
rules:
  whole brain: nWBV times eTIV. It comes from a tissue segmentation, not from FreeSurfer's regions.
