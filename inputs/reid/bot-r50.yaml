# Bag of Tricks (Luo et al., 2019) on ResNet-50, with fast-reid's settings.
task: reid
batch: 64
epochs: 120
eval_every: 6060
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
loss:
  smoothing: 0.1
  triplet:
    margin: 0.3
optimizer:
  kind: adam
  lr: 3.5e-4
  weight_decay: 5e-4
schedule:
  kind: step
  warmup_steps: 2000
  warmup_factor: 0.1
  # fast-reid says [40, 90], but counts only the epochs after warm-up: nine fewer, on Market-1501.
  milestones: [49, 99]
  gamma: 0.1
