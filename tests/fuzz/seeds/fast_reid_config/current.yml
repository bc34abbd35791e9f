MODEL:
  META_ARCHITECTURE: Baseline
  BACKBONE: {NAME: build_resnet_backbone, DEPTH: 50x, WITH_IBN: True, PRETRAIN: False}
  HEADS:
    POOL_LAYER: GeneralizedMeanPoolingP
    NECK_FEAT: after
  LOSSES:
    NAME: ("CrossEntropyLoss", "TripletLoss")
    TRI: {MARGIN: 0.25, HARD_MINING: True}
INPUT:
  SIZE_TRAIN: [64, 32]
  SIZE_TEST: [64, 32]
  REA: {ENABLED: True, PROB: 0.5}
DATALOADER: {SAMPLER_TRAIN: NaiveIdentitySampler, NUM_INSTANCE: 4}
DATASETS: {NAMES: [Market1501]}
SOLVER:
  OPT: Adam
  SCHED: CosineAnnealingLR
  MAX_EPOCH: 60
  DELAY_EPOCHS: 30
  IMS_PER_BATCH: 64
TEST: {EVAL_PERIOD: 10, RERANK: {ENABLED: True}}
