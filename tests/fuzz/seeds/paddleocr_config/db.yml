Global:
  epoch_num: 12
  eval_batch_step: [0, 200]
Architecture:
  model_type: det
  algorithm: DB
  Backbone: {name: MobileNetV3, scale: 0.5, model_name: large}
  Neck: {name: DBFPN, out_channels: 32}
  Head: {name: DBHead, k: 50}
Loss: {name: DBLoss, alpha: 5, beta: 10}
Optimizer:
  name: Adam
  lr: {learning_rate: 0.001}
PostProcess: {name: DBPostProcess, thresh: 0.25, unclip_ratio: 1.5}
Train:
  dataset:
    label_file_list: [train.txt]
    transforms:
      - DecodeImage: {img_mode: BGR}
      - IaaAugment:
          augmenter_args:
            - {type: Fliplr, args: {p: 0.5}}
            - {type: Resize, args: {size: [0.5, 3]}}
      - EastRandomCropData: {size: [96, 96], max_tries: 50}
      - MakeBorderMap: {shrink_ratio: 0.4}
      - MakeShrinkMap: {shrink_ratio: 0.4}
  loader: {batch_size_per_card: 8}
Eval:
  dataset:
    label_file_list: [val.txt]
    transforms:
      - DecodeImage: {img_mode: BGR}
      - DetResizeForTest: {limit_side_len: 96, limit_type: min}
