# PP-YOLO tiny on half a MobileNetV3, with PaddleDetection's schedule for COCO.
task: detect
batch: 256
epochs: 650
eval_every_epochs: 10
image:
  size: [320, 320]
augment:
  sizes: [192, 224, 256, 288, 320, 352, 384, 416, 448, 480, 512]
  mixup: {epochs: 500}
model:
  backbone: mobilenet_v3_large
  width: 0.5
  weights: https://paddledet.bj.bcebos.com/models/pretrained/MobileNetV3_large_x0_5_pretrained.pdparams
  neck: {kind: tiny, spp: true}
  drop_block: {keep: 0.9}
  min_confidence: 0.005
loss:
  ignore_iou: 0.5
nms: {kind: greedy, iou: 0.45, min_score: 0.005, top: 1000, add_pixel: false}
optimizer:
  kind: sgd
  lr: 0.005
  weight_decay: 5e-4
  norm_decay: 0
  bias_decay: 0
  decays: [backbone.=0]
schedule:
  kind: step
  warmup_steps: 4000
  milestones: [430, 540, 610]
ema: {decay: 0.9998, ramp: paddle}
tuned_for: {batch: 256, lr: 0.005}
