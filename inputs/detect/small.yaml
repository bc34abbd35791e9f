# A first detector for your own images, in minutes on a CPU: PP-YOLO's head and loss on three
# stages of an ImageNet ResNet-18, the last of which trains. It takes as long on any dataset.
# With more time, raise `steps`; for objects under a twentieth of the image, `image.size`.
task: detect
batch: 8
lanes: 4
steps: 400
eval_every: 100
image:
  size: [224, 224]
  interpolation: area
augment:
  transforms: [crop, flip]
  crop: {scale: [0.7, 1], aspect: [0.8, 1.25], overlaps: [0, 0]}
  interpolations: [area]
model:
  backbone: resnet18
  weights: timm/resnet18.a1_in1k
  strides: [16, 8]
  neck: {kind: fpn, pairs: 0, width: 0.5}
  object_prior: 0.02
freeze:
  except: [backbone.layer3., neck., yolo_head.]
loss: {anchor_iou: 0.5, ignore_iou: 0.5}
optimizer: {kind: adam, lr: 0.002}
schedule: {kind: cosine, warmup_steps: 30}
nms: {kind: greedy, iou: 0.5}
eval: {metric: coco50}
