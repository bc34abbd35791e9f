# ResNet-50 from scratch on ImageNet, or on any folder of classes.
task: classify
batch: 256
epochs: 90
eval_every: 5004
image:
  size: [224, 224]
  crop_fraction: 0.875
augment:
  resized_crop: true
  flip: 0.5
model:
  backbone: resnet50
  weights: none
loss:
  smoothing: 0.1
optimizer:
  kind: sgd
  lr: 0.1
  momentum: 0.9
  weight_decay: 1e-4
  norm_decay: 0
  bias_decay: 0
schedule:
  kind: cosine
  warmup_fraction: 0.05
  warmup_factor: 0
