# ConvNeXt-B fine-tuned on ImageNet from ImageNet-22k, as in facebookresearch/ConvNeXt.
task: classify
batch: 512
lanes: 16
epochs: 30
eval_every_epochs: 1
image:
  size: [224, 224]
  interpolation: bicubic
  crop_fraction: 0.875
model:
  backbone: convnext_base
  weights: timm/convnext_base.fb_in22k
  drop_path: 0.2
augment:
  resized_crop: true
  flip: 0.5
  rand_magnitude: 9
  erase: 0.25
loss:
  smoothing: 0.1
optimizer:
  kind: adamw
  lr: 5e-5
  weight_decay: 1e-8
  layer_decay: 0.8
schedule:
  kind: cosine
  final_lr: 1e-6
tuned_for: {batch: 512, lr: 5e-5}
