# AGW (Ye et al., 2021) on ResNet-50, with fast-reid's settings.
task: reid
batch: 64
epochs: 120
eval_every_epochs: 30
image:
  size: [256, 128]
augment:
  flip: 0.5
  pad: 10
  erase: 0.5
sampler:
  kind: naive
  per_identity: 4
model:
  backbone: resnet50
  # torchvision's ImageNet weights, from which fast-reid's published figures start.
  weights: timm/resnet50.tv_in1k
  stem_pool: ceil
  non_local: true
  pool: gem
loss:
  smoothing: 0.1
  triplet:
    mining: weighted
    margin: 0
optimizer:
  kind: adam
  lr: 3.5e-4
  weight_decay: 5e-4
tuned_for:
  batch: 64
  lr: 3.5e-4
schedule:
  kind: step
  by_epoch: true
  warmup_steps: 2000
  warmup_factor: 0.1
  milestones: [40, 90]
  gamma: 0.1
