architecture: YOLOv3
epoch: 12
YOLOv3: {backbone: ResNet, neck: PPYOLOFPN}
ResNet: {depth: 18, variant: d, return_idx: [2, 3]}
YOLOv3Head:
  anchors: [[10, 14], [23, 27], [37, 58], [81, 82]]
  anchor_masks: [[2, 3], [0, 1]]
YOLOv3Loss: {downsample: [32, 16], ignore_thresh: 0.25}
BBoxPostProcess:
  nms: {name: MultiClassNMS, keep_top_k: 100}
TrainDataset: !VOCDataSet {dataset_dir: voc, anno_path: train.txt}
TrainReader:
  batch_size: 4
  sample_transforms:
    - Decode: {}
    - RandomDistort: {}
    - RandomFlip: {}
  batch_transforms:
    - BatchRandomResize: {target_size: [64, 96], keep_ratio: False}
EvalReader:
  sample_transforms:
    - Resize: {target_size: [96, 96], keep_ratio: False}
LearningRate:
  base_lr: 0.01
  schedulers:
    - !PiecewiseDecay {gamma: 0.1, milestones: [8, 11]}
    - !LinearWarmup {steps: 50}
OptimizerBuilder:
  optimizer: {type: Momentum, momentum: 0.9}
