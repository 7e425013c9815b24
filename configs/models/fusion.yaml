extends: models/profuse-tta
# `pretraining` applies only where no --encoder is given.
include: {groups: groups, pretraining: encoder}
default:
  # A scan's token holds this many principal components of its embedding.
  scan_components: 16
  # The weight of the trajectory group's loss beside the forecast's.
  group_weight: 0.2
