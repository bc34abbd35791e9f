# The stronger baseline (SBS) on ResNet-101 with IBN-a, with fast-reid's settings.
task: reid
batch: 64
epochs: 60
eval_every_epochs: 10
image:
  size: [384, 128]
augment:
  auto: 0.1
  flip: 0.5
  pad: 10
  erase: 0.5
sampler:
  kind: naive
  per_identity: 16
model:
  backbone: resnet101
  ibn: true
  # IBN-Net's ImageNet weights, from which fast-reid's published figures start.
  weights: https://github.com/XingangPan/IBN-Net/releases/download/v1.0/resnet101_ibn_a-59ea0ac6.pth
  stem_pool: ceil
  non_local: true
  pool: gem_trained
  metric_features: after
  classifier: circle
  classifier_scale: 64
  classifier_margin: 0.35
loss:
  smoothing: 0.1
  triplet:
    margin: 0
freeze:
  layers: [backbone.]
  steps: 1000
optimizer:
  kind: adam
  lr: 3.5e-4
  weight_decay: 5e-4
tuned_for:
  batch: 64
  lr: 3.5e-4
schedule:
  kind: cosine
  by_epoch: true
  warmup_steps: 2000
  warmup_factor: 0.1
  delay_epochs: 30
  final_lr: 7e-7
