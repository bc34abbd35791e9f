# DBNet (Liao et al., 2020) on a deformable ResNet-50, with the paper's loss and schedule.
task: text
batch: 16
epochs: 1200
eval_every_epochs: 20
model:
  backbone: resnet50
  deformable: true
  weights: timm/resnet50.tv_in1k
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
  min_score: 0.6
