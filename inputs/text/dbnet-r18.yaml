# DBNet (Liao et al., 2020) on ResNet-18, with the paper's loss and schedule for ICDAR 2015.
task: text
batch: 16
epochs: 1200
eval_every_epochs: 20
model:
  backbone: resnet18
  weights: timm/resnet18.tv_in1k
optimizer:
  kind: sgd
  lr: 0.007
  weight_decay: 1e-4
schedule:
  kind: polynomial
  power: 0.9
tuned_for:
  batch: 16
  lr: 0.007
output:
  min_score: 0.55
