# RF-DETR Small from its COCO weights, with the authors' settings for fine-tuning.
task: detect
batch: 16
epochs: 100
eval_every_epochs: 1
image:
  size: [512, 512]
model:
  family: rfdetr
  backbone: dinov2_small
  weights: Roboflow/rf-detr-small
  position_grid: [32, 32]
  decoder: {layers: 3}
optimizer:
  kind: adamw
  lr: 1e-4
  # Block i of the backbone, from 0, has a rate of 1.5e-4 x 0.7^2 x 0.8^(13 - i).
  layer_decay: 0.8
  lr_factors: [backbone.=0.588, backbone.norm.=0.735, transformer.decoder.=0.7]
  weight_decay: 1e-4
  clip_norm: 0.1
ema: {decay: 0.993, ramp_steps: 100}
