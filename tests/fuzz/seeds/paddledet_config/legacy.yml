architecture: YOLOv3
max_iters: 900
use_fine_grained_loss: true
YOLOv3: {backbone: ResNet}
ResNet: {depth: 50, variant: d, feature_maps: [3, 4, 5], norm_type: sync_bn}
YOLOv3Head: {spp: true, drop_block: true}
TrainReader:
  batch_size: 4
  batch_transforms:
    - !RandomShape {sizes: [64, 96]}
EvalReader:
  sample_transforms:
    - !ResizeImage {target_size: 96}
LearningRate:
  schedulers:
    - !PiecewiseDecay {gamma: 0.1, milestones: [600]}
