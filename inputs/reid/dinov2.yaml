# DINOv2-S under the head and losses of reid/vit, fine-tuned with AdamW. No published run has these
# settings.
task: reid
batch: 64
epochs: 60
eval_every_epochs: 10
image:
  # Multiples of the patch, which is 14 pixels a side.
  size: [252, 126]
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
augment:
  flip: 0.5
  pad: 10
  erase: 0.5
sampler:
  kind: naive
  per_identity: 4
model:
  backbone: dinov2_small
  weights: facebook/dinov2-small
  pool: backbone
  drop_path: 0.1
loss:
  triplet:
    margin: 0
optimizer:
  kind: adamw
  lr: 2e-4
  layer_decay: 0.8
  weight_decay: 0.05
  norm_decay: 0
  bias_decay: 0
  clip_norm: 5
schedule:
  kind: cosine
  warmup_steps: 1000
  warmup_factor: 0.01
