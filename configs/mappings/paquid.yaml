# `paquid` of the R package lcmm: a row for each visit, timed by age.
# `dem` and `agedem` repeat the outcome on every row, so they only date the diagnosis and are no predictors.
name: paquid
columns:
  subject: ID
  age: age
  sex: {from: male, codes: {0: female, 1: male}}
  mmse: MMSE
  dementia_age: {from: agedem, when: {dem: 1}}
  dementia_free_age: {from: agedem, when: {dem: 0}}
features:
  bvrt: {modality: cognition}
  ist: {modality: cognition}
  hier: {modality: function}
  cesd: {modality: mood}
  cep: {modality: static}
