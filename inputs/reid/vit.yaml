# ViT-B with the settings of fast-reid's bagtricks_vit.yml, which is TransReID's baseline.
task: reid
batch: 64
epochs: 120
eval_every_epochs: 5
image:
  size: [256, 128]
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
augment:
  flip: 0.5
  pad: 10
  erase: 0.5
  erase_value: [0.485, 0.456, 0.406]
sampler:
  kind: naive
  per_identity: 4
model:
  backbone: vit_base
  # Google's ImageNet weights, of which fast-reid names timm's copy.
  weights: google/vit-base-patch16-224
  # The positions are resized once, and then trained at this size.
  position_grid: [16, 8]
  position_resize: bilinear
  norm_epsilon: 1e-6
  pool: backbone
  drop_path: 0.1
loss:
  triplet:
    margin: 0
optimizer:
  kind: sgd
  lr: 0.008
  weight_decay: 1e-4
  norm_decay: 5e-4
  bias_decay: 5e-4
  decays: [backbone.cls_token=1e-4, backbone.pos_embed=1e-4]
  clip_norm: 5
schedule:
  kind: cosine
  form: fast-reid
  by_epoch: true
  final_lr: 1.6e-5
  warmup_steps: 1000
  warmup_factor: 0.01
