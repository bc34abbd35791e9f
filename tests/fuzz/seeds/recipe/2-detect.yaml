task: detect
batch: 8
epochs: 2
image: {size: [64, 64], letterbox: true}
model:
  backbone: darknet
  layers:
    - convolutional filters=4 size=3 stride=2 pad=1
    - convolutional filters=7
    - yolo anchors=4,4 classes=2
