# The ViT-V-Net autoencoder and its pretraining. `default` suits two cores.
include: {preparation: preparation, training: training}
default:
  seed: 0
  held_out: 0.1 # the share of people kept for measuring
  stratified: false # choose them evenly by diagnosis, sex and age
  pooling: 2 # the network sees the means of blocks of this many prepared voxels a side
  tissue_maps: true # it sees and rebuilds the shares of several tissues, in place of the intensity
  smoothing_mm: 6 # the standard deviation of a blur, which evens out the folds that differ by chance
  mirror_weight: 0.35 # the share of a token that comes from the other hemisphere
  # The variance that the brain's size adds to the embedding, over the rest's. Size differs between scanners and with
  # skull stripping, so it helps only within one cohort.
  size_weight: 0
  segmented: true # those tissues are outlined by the segmenter that `pretrained` holds, and not told by intensity
  segmenter: null # pretraining records that network's settings here
  # Start from `pretrained`, and embed each region's tissues less what tells scanners apart. Otherwise start from
  # random weights, and embed the tokens themselves.
  regional: true
  rescanned: 8 # so many of your scans are blurred and made noisy, and the embedding then discounts what that changes
  rebuilt_share: 0.25 # of a region's tissues, the part that is taken from the network's rebuilding, and not as seen
  embedding_width: 256 # at most; fewer where there are too few scans
  network:
    stride: 2 # of the first convolution, which the last one undoes
    stem: [16, 32] # channels; the volume is halved between them
    patch: 2 # voxels a side of the stem's last map that make one token
    width: 96
    layers: 3
    heads: 4
    mlp_width: 256
    dropout: 0.0
    decoder: [64, 32, 16] # channels; the volume is doubled between them
    skips: false # with skips the decoder copies the scan and ignores the tokens
    shortcuts: true # linear paths from a block of voxels to its token and back, beside the convolutions
    centred: true # work on the difference from the mean training brain
  augmentation:
    chances:
      mirror: 0.5
      pose: 0.15
      elastic: 0
      contrast: 0.2
      bias_field: 0.1
      blur: 0.2
      ringing: 0
      ghosting: 0
      speckle: 0
      noise: 0.1
    rotation_degrees: 3
    shift_mm: 2
    elastic_mm: 8 # the largest shift of a spline's knot
    contrast: 0.15 # the largest logarithm of a power of the intensities
    bias_field: 0.04 # the largest coefficient of its logarithm
    blur_mm: 1.4
    ringing_lines: [64, 96] # of k-space that are kept, along the longest side
    ghosting: [0.3, 0.5] # the share that a weakened line of k-space loses
    noise: 0.02 # the largest standard deviation, of speckle too
  # On a processor without bf16 this trains in fp32. Embedding is always in fp32.
  training: {epochs: 10, batch_size: 4, learning_rate: 0.001, precision: bf16}
paper:
  segmented: false
  regional: false
  held_out: 0.2
  stratified: true
  pooling: 1
  tissue_maps: false
  smoothing_mm: 0
  mirror_weight: 0
  network:
    stride: 1
    stem: [16, 32, 32]
    patch: 8
    width: 252
    layers: 12
    heads: 12
    mlp_width: 3072
    dropout: 0.1
    decoder: [512, 96, 48, 32, 32, 16]
    skips: true
    shortcuts: false
    centred: false
  augmentation:
    chances:
      {mirror: 0, pose: 0.3, elastic: 0.3, contrast: 0, bias_field: 0.3, blur: 0, ringing: 0.3, ghosting: 0.3, speckle: 0.3, noise: 0.3}
    rotation_degrees: 10
    shift_mm: 0
    bias_field: 0.1
    noise: 0.01
  training:
    epochs: 200
    batch_size: 2
    optimizer: adam
    learning_rate: 0.0001
    weight_decay: 0
    schedule: constant
    clip_norm: null
    precision: auto
    loader_workers: 2
gpu:
  smoothing_mm: 3
  embedding_width: 512
  network:
    {stride: 1, stem: [16, 32, 32], patch: 4, width: 252, layers: 12, heads: 12, mlp_width: 3072, decoder: [512, 96, 48, 32, 32]}
  augmentation:
    chances: {pose: 0.3, elastic: 0.3, ringing: 0.1, ghosting: 0.1, speckle: 0.1}
  training: {epochs: 200, batch_size: 8, learning_rate: 0.0003, loader_workers: 4}
demo:
  smoothing_mm: 4
  mirror_weight: 0.25
  size_weight: 0.04
  segmented: false
  regional: false
  pooling: 1
  embedding_width: 32
  network: {stem: [8, 16], width: 48, layers: 2, mlp_width: 96, decoder: [32, 16, 8]}
  training: {epochs: 10, batch_size: 2}
tiny:
  smoothing_mm: 4
  mirror_weight: 0.25
  size_weight: 0.04
  segmented: false
  regional: false
  pooling: 1
  embedding_width: 8
  network: {stem: [4], width: 16, layers: 1, heads: 2, mlp_width: 32, decoder: [8, 4]}
  training: {precision: auto}
