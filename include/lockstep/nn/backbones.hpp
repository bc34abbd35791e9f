#pragma once

#include <array>
#include <string>

#include "lockstep/nn/blocks.hpp"

/// Backbones for dense prediction. Their variables have PaddleDetection's module names and
/// PyTorch's last names, such as "res2.res2a.branch2a.norm.running_mean".
namespace lockstep::nn {

/// C2 to C5, at strides 4, 8, 16 and 32.
using FeatureMaps = std::array<Value, 4>;

struct ResNetVdOptions {
  /// 18, 34, 50, 101 or 152.
  Index depth = 50;
  /// For C2 to C5: whether each block's last 3x3 convolution is DCNv2.
  std::array<bool, 4> deformable{};
  /// Of the first stage.
  Index width = 64;
  graph::BatchNormOptions norm;
  /// As in ResNetOptions.
  bool identity_start = false;
};

/// The stem is "conv1", and the stages are "res2" to "res5".
FeatureMaps resnet_vd(const Scope& scope, Value images, const ResNetVdOptions& options);

struct MobileNetV3Options {
  /// Or else the small one.
  bool large = true;
  /// Of every width.
  double scale = 1;
  bool squeeze_excite = true;
  /// Whether C5 is widened sixfold by a 1x1 convolution, as in DBNet.
  bool last_conv = false;
  graph::BatchNormOptions norm;
};

/// The stem is "conv1", and the blocks follow from "conv2". The maps are those of blocks 4, 7, 13
/// and 16 of the large network, and 2, 4, 9 and 12 of the small one.
FeatureMaps mobilenet_v3(const Scope& scope, Value images, const MobileNetV3Options& options);

/// `name`, with Paddle's "_mean" and "_variance" as "running_mean" and "running_var".
std::string with_pytorch_leaf(const std::string& name);

/// Our name for a backbone's tensor in a file, both without any "backbone.". It is empty for a
/// tensor that is rightly left out, such as a classifier's, and unchanged for an unknown one.
/// Knows the names of PaddleDetection, PytorchOCR and timm's resnet18d to resnet152d. Files from
/// ImageNet have nothing for the variables with ".conv_offset." in their names.
std::string resnet_vd_name(const std::string& given, const ResNetVdOptions& options);
/// Knows the names of PaddleDetection and PytorchOCR.
std::string mobilenet_v3_name(const std::string& given, const MobileNetV3Options& options);

/// timm's depths 18 and 34 have no projection in their first block. If `weights`, under our names
/// after `prefix`, are such, this adds one that changes nothing, and says true.
bool add_identity_projection(NamedTensors& weights, const std::string& prefix);

}  // namespace lockstep::nn
