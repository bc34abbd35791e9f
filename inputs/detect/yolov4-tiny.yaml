# YOLOv4-tiny for a dataset of a few classes: Darknet's rate and augmentation, with mosaic, a cosine
# and a moving average. Darknet advises 2000 steps for each class, and at least 6000.
# It learns faster from the published backbone: --set model.weights=yolov4-tiny.conv.29
task: detect
batch: 64
steps: 6000
eval_every: 1000
model:
  backbone: yolov4-tiny
image:
  size: [416, 416]
augment:
  hue: 0.1
  saturation: 1.5
  exposure: 1.5
  jitter: 0.3
  zoom: 1.5
  mosaic: 0.5
optimizer:
  lr: 0.00261
  momentum: 0.9
  weight_decay: 0.0005
  norm_decay: 0
  bias_decay: 0
schedule:
  kind: cosine
  warmup_kind: quartic
  warmup_steps: 1000
ema:
  decay: 0.999
nms:
  kind: diou
