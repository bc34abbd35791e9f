# Fashion-MNIST with a small ResNet: about a minute on two cores.
task: classify
batch: 128
steps: 700
image:
  size: [28, 28]
  mean: [0.286, 0.286, 0.286]
  std: [0.353, 0.353, 0.353]
model:
  backbone: resnet8
optimizer:
  kind: adam
  lr: 0.01
schedule:
  kind: cosine
  warmup_fraction: 0.15
  warmup_factor: 0
