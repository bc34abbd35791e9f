#include "graph/onnx/folding.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

namespace lockstep::graph {
namespace {

/// Channel c becomes gain[c] x + shift[c].
struct Affine {
  std::vector<double> gain;
  std::vector<double> shift;
};

void remove_unused(OnnxProgram& program, const std::vector<std::string>& outputs) {
  std::set<std::string> needed(outputs.begin(), outputs.end());
  for (const OnnxNode& node : std::views::reverse(program.nodes)) {
    if (needed.contains(node.output)) needed.insert(node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(program.nodes, [&](const OnnxNode& node) { return !needed.contains(node.output); });
  std::erase_if(program.constants,
                [&](const auto& entry) { return !needed.contains(entry.first); });
}

class Folder {
 public:
  Folder(OnnxProgram& program, const std::vector<std::string>& outputs)
      : constants_(&program.constants) {
    for (const std::string& output : outputs) ++uses_[output];
    for (OnnxNode& node : program.nodes) {
      producers_[node.output] = &node;
      for (const std::string& input : node.inputs) ++uses_[input];
    }
  }

  /// Leaves `node` without an output if the layer before it can do its work.
  void absorb(OnnxNode& node) {
    if (node.op != "BatchNormalization" && node.op != "Add") return;
    OnnxNode* last = sole_source(node);
    OnnxNode* layer = last != nullptr && last->op == "Flatten" ? sole_source(*last) : last;
    if (layer == nullptr || !has_own_weights(*layer)) return;
    if (node.op == "Add" && !is_bias(node.inputs[1], *layer)) return;
    apply(node.op == "Add" ? of_bias(node) : of_norm(node), *layer);
    last->output = std::exchange(node.output, "");
    producers_[last->output] = last;
  }

 private:
  /// The node that makes the first input, if that has no other use.
  OnnxNode* sole_source(const OnnxNode& node) const {
    const auto source = producers_.find(node.inputs[0]);
    return source != producers_.end() && uses_.at(source->first) == 1 ? source->second : nullptr;
  }

  bool has_own_weights(const OnnxNode& layer) const {
    return (layer.op == "Conv" || layer.op == "ConvTranspose" || layer.op == "Gemm") &&
           constants_->contains(layer.inputs[1]) && uses_.at(layer.inputs[1]) == 1;
  }

  static std::size_t channel_axis(const OnnxNode& layer) {
    return layer.op == "ConvTranspose" ? 1 : 0;
  }

  bool is_bias(const std::string& name, const OnnxNode& layer) const {
    const auto bias = constants_->find(name);
    if (bias == constants_->end()) return false;
    const Shape& weight = constants_->at(layer.inputs[1]).shape;
    Shape per_channel(weight.size() - 1, 1);
    per_channel[0] = weight[channel_axis(layer)];
    return bias->second.shape == per_channel;
  }

  std::span<const float> floats(const std::string& name) const {
    return constants_->at(name).as<float>();
  }

  Affine of_bias(const OnnxNode& add) const {
    const auto bias = floats(add.inputs[1]);
    return {std::vector<double>(bias.size(), 1), {bias.begin(), bias.end()}};
  }

  Affine of_norm(const OnnxNode& norm) const {
    const auto scale = floats(norm.inputs[1]);
    const auto shift = floats(norm.inputs[2]);
    const auto mean = floats(norm.inputs[3]);
    const auto variance = floats(norm.inputs[4]);
    const double epsilon = std::get<float>(norm.attributes.at("epsilon"));
    Affine affine;
    for (std::size_t c = 0; c < scale.size(); ++c) {
      affine.gain.push_back(scale[c] / std::sqrt(variance[c] + epsilon));
      affine.shift.push_back(shift[c] - affine.gain[c] * mean[c]);
    }
    return affine;
  }

  void apply(const Affine& affine, OnnxNode& layer) {
    const Index channels = std::ssize(affine.gain);
    Tensor& weight = constants_->at(layer.inputs[1]);
    const Index run =
        element_count(Shape(weight.shape.begin() + channel_axis(layer) + 1, weight.shape.end()));
    for (Index i = 0; float& value : weight.as<float>()) {
      value = static_cast<float>(value * affine.gain[i++ / run % channels]);
    }
    if (layer.inputs.size() == 2) {
      layer.inputs.push_back(layer.inputs[1] + ".bias");
      (*constants_)[layer.inputs[2]] = Tensor::zeros(DType::f32, {channels});
    }
    for (Index c = 0; float& bias : constants_->at(layer.inputs[2]).as<float>()) {
      bias = static_cast<float>(bias * affine.gain[c] + affine.shift[c]);
      ++c;
    }
  }

  NamedTensors* constants_;
  std::map<std::string, int> uses_;
  std::map<std::string, OnnxNode*> producers_;
};

}  // namespace

void fold(OnnxProgram& program, const std::vector<std::string>& outputs) {
  remove_unused(program, outputs);
  Folder folder(program, outputs);
  for (OnnxNode& node : program.nodes) folder.absorb(node);
  std::erase_if(program.nodes, [](const OnnxNode& node) { return node.output.empty(); });
  remove_unused(program, outputs);
}

}  // namespace lockstep::graph
