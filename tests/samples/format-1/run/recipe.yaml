batch: 8
checkpoint_every: 1000
eval_every: 39
lanes: auto
precision: auto
seed: 0
steps: 44
task: detect
augment:
  exposure: 1
  flip: 0.5
  hue: 0
  jitter: 0
  mosaic: 0
  multiscale: 1
  multiscale_every: 10
  saturation: 1
  zoom: 1
distill:
  weight: 0
ema:
  ramp: exponential
eval:
  iou: 0.5
  metric: coco
  split: val
gradients:
  compression: none
  rank: 16
image:
  interpolation: linear
  letterbox: false
  mean: [0, 0, 0]
  size: [48, 64]
  std: [1, 1, 1]
loss:
  overlap_gain: 50
  smoothing: 0
model:
  backbone: darknet
  layers: ["convolutional filters=8 size=3 stride=4 pad=1 batch_normalize=1 activation=leaky", "maxpool size=2 stride=2", "convolutional filters=8 size=3 stride=2 pad=1 batch_normalize=1 activation=leaky", "convolutional filters=8 activation=linear", "yolo classes=3 num=1 anchors=22,16"]
  weights: none
nms:
  add_pixel: false
  beta: 0.6
  clip: false
  iou: 0.45
  keep: 100
  kind: greedy
  min_score: 0.005
  post_score: 0.01
  top: 0
optimizer:
  betas: [0.9, 0.999]
  bias_lr_factor: 1
  clip_each: false
  clip_norm: 0
  clip_value: 0
  decays: []
  epsilon: 1.0e-08
  kind: adam
  lr: 0.03
  lr_factors: []
  momentum: 0.9
  nesterov: false
  trust: 0.001
  weight_decay: 0
precise_bn:
  batches: 0
schedule:
  by_epoch: false
  final_lr: 0
  gamma: 0.1
  kind: constant
  milestones: []
  power: 2
  warmup_factor: 0
  warmup_kind: linear
sparsity:
  mode: 0
  strength: 0
swa:
  final_lr: 0
  period: 1
