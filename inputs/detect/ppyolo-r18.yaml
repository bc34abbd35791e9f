# PP-YOLO on ResNet-18-vd, with two levels, and PaddleDetection's schedule for COCO.
task: detect
batch: 128
epochs: 270
eval_every_epochs: 10
image:
  size: [512, 512]
augment:
  sizes: [320, 352, 384, 416, 448, 480, 512, 544, 576, 608]
model:
  backbone: resnet18_vd
  weights: https://paddledet.bj.bcebos.com/models/pretrained/ResNet18_vd_pretrained.pdparams
  strides: [32, 16]
  neck: {kind: fpn, pairs: 0}
  drop_block: {keep: 0.9}
optimizer:
  kind: sgd
  lr: 0.004
  weight_decay: 5e-4
  norm_decay: 0
  bias_decay: 0
  clip_norm: 35
schedule:
  kind: step
  warmup_steps: 4000
  milestones: [162, 216]
ema: {decay: 0.9998, ramp: paddle}
tuned_for: {batch: 128, lr: 0.004}
