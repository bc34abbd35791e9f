#pragma once

namespace lockstep::testing {

/// A thin ViT with every random choice that fine-tuning has. With a lane for each image, partners
/// lie on other ranks.
inline constexpr const char* kMixedVit = R"(
task: classify
batch: 8
steps: 4
image.size: [16, 16]
model: {backbone: vit_tiny, width: 32, depth: 2, patch: 8, position_grid: [2, 2], drop_path: 0.3}
sampler.balance: 1
augment: {resized_crop: true, flip: 0.5, vertical_flip: 0.5, rand_magnitude: 9, erase: 0.25,
          mixup: 0.8, cutmix: 1}
loss: {smoothing: 0.1, class_weights: balanced}
optimizer: {kind: adamw, lr: 0.003, weight_decay: 0.05, layer_decay: 0.65, clip_norm: 1}
)";

}  // namespace lockstep::testing
