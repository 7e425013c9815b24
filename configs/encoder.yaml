# The ViT-V-Net autoencoder and its pretraining. `default` suits two cores.
include: {preparation: preparation, training: training}
default:
  seed: 0
  held_out: 0.1 # the share of people kept for measuring
  pooling: 2 # the network sees the means of blocks of this many prepared voxels a side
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
    mirror: 0.5 # the chance of swapping left and right
    share: 0.5 # the chance of each effect below
    rotation_degrees: 2
    shift_mm: 2
    bias_field: 0.04
    noise: 0.02
  training: {epochs: 40, batch_size: 4, learning_rate: 0.002}
paper:
  pooling: 1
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
  augmentation: {mirror: 0, rotation_degrees: 10, shift_mm: 0, bias_field: 0.1, noise: 0.01}
  training:
    {epochs: 200, batch_size: 2, optimizer: adam, learning_rate: 0.0001, weight_decay: 0, schedule: constant, clip_norm: null}
demo:
  pooling: 1
  embedding_width: 32
  network: {stem: [8, 16], width: 48, layers: 2, mlp_width: 96, decoder: [32, 16, 8]}
  training: {epochs: 20, batch_size: 2}
tiny:
  pooling: 1
  embedding_width: 8
  network: {stem: [4], width: 16, layers: 1, heads: 2, mlp_width: 32, decoder: [8, 4]}
