# A comment.
task: reid
batch: 32
steps: 1000
image:
  size: [64, 16]
model:
  backbone: resnet18
  weights: none
optimizer: {kind: adam, lr: 0.25}
loss.triplet.margin: 0.3
freeze:
  layers: ["backbone."]
