extends: models/profuse-tta
# `pretraining` applies only where no --encoder is given.
include: {groups: groups, pretraining: encoder}
default:
  # Beside its ridge readings, a scan's token holds this many principal components, the first with this spread.
  scan_components: 4
  component_scale: 0.1
  # The weight of the trajectory group's loss beside the forecast's.
  group_weight: 0.2
