# What every forecaster's recipe extends.
default:
  seed: 0
  # null: whichever of dx, mmse and hippocampus_icv the cohort has.
  targets: null
  # Intervals and probabilities are calibrated on held-out people, by training again without them.
  calibration:
    folds: 5
    # Folds are held out in turn until there are this many people. 0 trains once, and gives no intervals.
    people: 120
    probabilities: true
paper:
  calibration: {probabilities: false}
tiny:
  calibration: {folds: 2, people: 10}
