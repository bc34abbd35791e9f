#pragma once

#include <string>

#include "lockstep/base/tensor.hpp"

#include "nn/backbones/positions.hpp"

/// The ViTs of transformers and of DINOv2's authors, in timm's form.
namespace lockstep::nn {

/// Empty for a tensor that no backbone has. Transformers' three projections stay apart, as
/// "attn.query", "attn.key" and "attn.value".
std::string vit_name(const std::string& given);

/// Stacks each block's three projections as "attn.qkv".
void stack_projections(NamedTensors& weights);

/// With registers, timm has no position for the class token, but adds it to the token. A table of
/// the model's `own` grid has none to add.
void fold_class_position(NamedTensors& weights, PatchGrid own);

/// Resizes a square grid of positions that has another size than `wanted`. Gives a sentence if so.
std::string fit_positions(NamedTensors& weights, PatchGrid wanted, const std::string& filter,
                          Index leading);

}  // namespace lockstep::nn
