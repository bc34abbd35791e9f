# ppyolo-r18, cut down to train on the blood cells of BCCD in minutes on one core. The input is a
# third as wide, so the two levels are one stride finer and the last stage is left unused. The
# backbone is the plain ResNet-18, for which Hugging Face has ImageNet weights.
task: detect
batch: 6
lanes: 1
epochs: 20
eval_every_epochs: 5
image:
  size: [160, 224]
  interpolation: area
augment:
  transforms: [crop, flip]
  crop: {scale: [0.8, 1], aspect: [0.85, 1.2], overlaps: [0, 0]}
  interpolations: [area]
model:
  backbone: resnet18
  weights: timm/resnet18.a1_in1k
  strides: [16, 8]
  neck: {kind: fpn, pairs: 0, width: 0.5}
  anchors: [11, 10, 14, 13, 18, 17, 38, 33, 64, 56, 82, 72]
  object_prior: 0.02
freeze:
  except: [backbone.layer3., neck., yolo_head.]
loss: {anchor_iou: 0.5, ignore_iou: 0.5}
optimizer: {kind: adam, lr: 0.002}
schedule: {kind: cosine, warmup_steps: 30, delay_epochs: 14}
nms: {kind: greedy, iou: 0.5}
eval: {metric: coco50}
