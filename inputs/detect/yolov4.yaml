# YOLOv4 on COCO, with the schedule of Bochkovskiy et al. (2020) and a moving average added.
# They start from CSPDarknet-53: --set model.weights=csdarknet53-omega.conv.105
# For other data, start from yolov4.conv.137 and give `steps` about 2000 for each class.
task: detect
batch: 64
steps: 500500
eval_every: 10000
model:
  backbone: yolov4
image:
  size: [608, 608]
augment:
  hue: 0.1
  saturation: 1.5
  exposure: 1.5
  jitter: 0.3
  mosaic: 0.5
  multiscale: 1.4
optimizer:
  lr: 0.0013
  momentum: 0.949
  weight_decay: 0.0005
  norm_decay: 0
  bias_decay: 0
schedule:
  kind: step
  milestone_steps: [400000, 450000]
  warmup_kind: quartic
  warmup_steps: 1000
tuned_for:
  batch: 64
  lr: 0.0013
  steps: 500500
ema:
  decay: 0.9998
nms:
  kind: diou
