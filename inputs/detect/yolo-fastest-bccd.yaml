# Fine-tunes Yolo-Fastest on the BCCD blood cells, in minutes on one CPU core.
# The COCO weights are in ModelZoo/yolo-fastest-1.1_coco of github.com/dog-qiuqiu/Yolo-Fastest:
#   --set model.weights=yolo-fastest-1.1.weights
task: detect
batch: 8
lanes: 4
steps: 800
eval_every: 100
model:
  backbone: yolo-fastest
  anchors: [16, 16, 34, 34, 46, 44, 60, 58, 80, 75, 105, 100]
image:
  size: [192, 256]
augment:
  hue: 0.03
  saturation: 1.3
  exposure: 1.2
  jitter: 0.15
optimizer:
  kind: adam
  lr: 0.003
schedule:
  kind: cosine
  warmup_steps: 50
ema:
  decay: 0.99
  ramp: paddle
nms:
  kind: diou
eval:
  metric: coco50
