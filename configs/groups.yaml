# Trajectory groups by DTW k-means.
default:
  # null: CDR-SB, else MMSE, else the first target.
  measure: null
  count: 4
  # DTW never sees visit times. A common grid of months with little warping keeps slow and fast decline apart.
  on_common_grid: true
  warping_steps: 1
  starts: 3
  iterations: 8
  # The centres come from at most this many people; everyone is then assigned.
  most_people: 500
paper:
  on_common_grid: false
  warping_steps: null
  starts: 1
  iterations: 50
  most_people: null
tiny:
  starts: 1
  iterations: 2
