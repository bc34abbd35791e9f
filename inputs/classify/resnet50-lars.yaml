# ResNet-50 on ImageNet with LARS, for up to 64 ranks. The optimiser and schedule are those of
# MLPerf Training's reference convergence point for a batch of 3264 (resnet_ref_3264), whose runs
# reach 75.9% top-1 after 34 to 37 epochs. Lockstep has not been run that far.
task: classify
batch: 3264
lanes: 64
epochs: 37
# Four epochs.
eval_every: 1568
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
  kind: lars
  lr: 10.5
  momentum: 0.9
  trust: 0.001
  weight_decay: 5e-5
schedule:
  kind: polynomial
  power: 2
  final_lr: 1e-4
  # Two epochs.
  warmup_steps: 784
  warmup_factor: 0
