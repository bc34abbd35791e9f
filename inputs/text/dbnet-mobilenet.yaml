# DBNet on MobileNetV3-large at half width, with PaddleOCR's loss and optimiser for ICDAR 2015.
task: text
batch: 16
epochs: 1200
eval_every_epochs: 20
model:
  backbone: mobilenet_v3_large
  scale: 0.5
  squeeze_excite: true
  # The published figure starts from ImageNet weights of this width, which Lockstep cannot
  # download. Give PytorchOCR's MobileNetV3_large_x0_5.pth here, if you have it.
  weights: none
loss:
  probability:
    kind: dice
optimizer:
  kind: adam
  lr: 0.001
tuned_for:
  batch: 16
  lr: 0.001
output:
  min_score: 0.6
