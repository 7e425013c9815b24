# How the encoder `pretrained` is made from label maps. `default` made the weights that ship.
include: {encoder: encoder}
default:
  heads: 140 # each is rendered by two scanners
  held_out_every: 7 # the second label map, and each seventh after it, is kept for measuring, as by the segmenter
  misfit: 0.3 # voxels of the network's input, by which two registrations of a head differ
  encoder:
    embedding_width: 384
    augmentation:
      chances: {pose: 0.3, elastic: 0.3, contrast: 0, bias_field: 0, blur: 0, noise: 0} # the scanners bring artifacts
    training: {epochs: 12, learning_rate: 0.002}
tiny:
  heads: 4
  held_out_every: 2
  encoder: {segmented: true, regional: true, pooling: 2, preparation: {voxel_mm: 2, shape: [80, 96, 80], whole_head: true}, training: {epochs: 1}}
