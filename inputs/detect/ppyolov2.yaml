# PP-YOLOv2 (Huang et al., 2021) on ResNet-50-vd, with PaddleDetection's schedule for COCO.
task: detect
batch: 96
epochs: 365
eval_every_epochs: 8
image:
  size: [640, 640]
augment:
  sizes: [320, 352, 384, 416, 448, 480, 512, 544, 576, 608, 640, 672, 704, 736, 768]
model:
  backbone: resnet50_vd
  weights: https://paddledet.bj.bcebos.com/models/pretrained/ResNet50_vd_ssld_pretrained.pdparams
  deformable: [5]
  neck: {kind: pan, pairs: 3, spp: true, activation: mish}
  drop_block: {keep: 0.9}
  iou_aware: 0.5
optimizer:
  kind: sgd
  lr: 0.005
  weight_decay: 5e-4
  norm_decay: 0
  bias_decay: 0
  clip_norm: 35
schedule:
  kind: step
  warmup_steps: 4000
  milestones: [243]
ema: {decay: 0.9998, ramp: paddle}
tuned_for: {batch: 96, lr: 0.005}
