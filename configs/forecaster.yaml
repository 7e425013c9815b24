# What every forecaster's recipe extends.
default:
  seed: 0
  # null: whichever of dx, mmse and hippocampus_icv the cohort has.
  targets: null
paper: {}
tiny: {}
