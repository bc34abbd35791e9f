# Fine-tunes a small pretrained model on a folder of classes, in minutes on a CPU. It suits hundreds
# or a few thousand images, also if some classes are rare. For more images, raise `steps`.
task: classify
batch: 32
steps: 160
eval_every: 40
model:
  weights: timm/convnext_atto.d2_in1k
sampler:
  balance: 1
augment:
  resized_crop: true
  crop_area: [0.5, 1]
  flip: 0.5
loss:
  smoothing: 0.1
optimizer:
  kind: adamw
  lr: 5e-4
  weight_decay: 0.05
  layer_decay: 0.8
  clip_norm: 1
schedule:
  kind: cosine
  warmup_fraction: 0.1
