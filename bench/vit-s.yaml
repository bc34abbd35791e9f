# The step that `pytorch_peer.py vit-s` takes.
task: classify
batch: 256
steps: 1000
model:
  backbone: vit_small
loss:
  smoothing: 0.1
optimizer:
  kind: adam
  lr: 3.5e-4
  weight_decay: 5e-4
