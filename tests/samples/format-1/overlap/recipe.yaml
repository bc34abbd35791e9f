task: detect
batch: 4
steps: 6
eval_every: 2
image: {size: [16, 16]}
data: {train_annotations: day.json, train_images: images, val_annotations: night.json, val_images: images}
model:
  backbone: darknet
  layers:
    - convolutional filters=6 size=8 stride=8 activation=linear
    - yolo classes=1 num=1 anchors=8,8
optimizer: {kind: adam, lr: 0.01}
