# PP-YOLO (Long et al., 2020) on ResNet-50-vd, with PaddleDetection's schedule for COCO.
task: detect
batch: 192
epochs: 405
eval_every_epochs: 16
image:
  size: [608, 608]
augment:
  sizes: [320, 352, 384, 416, 448, 480, 512, 544, 576, 608]
model:
  backbone: resnet50_vd
  weights: https://paddledet.bj.bcebos.com/models/pretrained/ResNet50_vd_ssld_pretrained.pdparams
  deformable: [5]
  neck: {kind: fpn, pairs: 2, spp: true, coordinates: paddle}
  drop_block: {keep: 0.9}
  iou_aware: 0.4
optimizer:
  kind: sgd
  lr: 0.01
  weight_decay: 5e-4
  norm_decay: 0
  bias_decay: 0
  clip_norm: 35
schedule:
  kind: step
  warmup_steps: 4000
  milestones: [243, 324]
ema: {decay: 0.9998, ramp: paddle}
tuned_for: {batch: 192, lr: 0.01}
