# ViT-B/16 fine-tuned on ImageNet from a masked autoencoder, as in facebookresearch/mae.
task: classify
batch: 1024
lanes: 32
epochs: 100
eval_every_epochs: 1
image:
  size: [224, 224]
  interpolation: bicubic
  crop_fraction: 0.875
model:
  backbone: vit_base
  weights: timm/vit_base_patch16_224.mae
  drop_path: 0.1
augment:
  resized_crop: true
  flip: 0.5
  rand_magnitude: 9
  mixup: 0.8
  cutmix: 1
  erase: 0.25
loss:
  smoothing: 0.1
optimizer:
  kind: adamw
  lr: 2e-3
  weight_decay: 0.05
  layer_decay: 0.65
schedule:
  kind: cosine
  warmup_epochs: 5
  final_lr: 1e-6
tuned_for: {batch: 1024, lr: 2e-3}
