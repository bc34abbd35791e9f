# The Bag of Tricks recipe cut down for a CPU: ResNet-18 from scratch on 64x32 images.
# The settings are the defaults of bench/reid_peer.py.
task: reid
batch: 64
steps: 1000
image:
  size: [64, 32]
augment:
  flip: 0.5
  pad: 3
sampler:
  kind: random
  per_identity: 4
model:
  backbone: resnet18
  weights: none
  classifier_std: 0.001
loss:
  smoothing: 0.1
  smoothing_over: all
  triplet:
    margin: 0.3
optimizer:
  kind: adam
  lr: 1e-3
  weight_decay: 5e-4
schedule:
  kind: cosine
  warmup_fraction: 0.1
  warmup_factor: 0
