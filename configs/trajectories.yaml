# `cogfuse trajectories`.
include: {groups: groups}
default:
  seed: 0
  groups: {starts: 5, iterations: 15}
  # The elbow plot goes from one group to this many.
  most_groups: 8
  # Stability: the groups are found again this many times, each from this share of the people.
  resamples: 10
  resample_share: 0.8
tiny:
  most_groups: 5
  resamples: 2
