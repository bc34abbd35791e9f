#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/darknet.hpp"

namespace lockstep::tasks::darknet {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Entry {
  Index layer = 0;
  std::string name;
  Shape shape;
  /// The numbers in the file up to its end.
  Index end = 0;
};

/// The tensors of a .weights file, in its order.
std::vector<Entry> layout(const Network& network) {
  const std::vector<Index> counts = channels(network);
  std::vector<Entry> entries;
  Index end = 0;
  for (Index index = 0; index < network.size(); ++index) {
    const Layer& layer = network.layers[index];
    if (layer.kind != Kind::convolutional) continue;
    const auto add = [&](const std::string& name, const Shape& shape) {
      end += element_count(shape);
      entries.push_back({index, name, shape, end});
    };
    const Names names = names_of(index);
    add(layer.batch_normalize ? names.shift : names.bias, {layer.filters});
    if (layer.batch_normalize) {
      for (const auto& name : {names.scale, names.mean, names.variance}) add(name, {layer.filters});
    }
    const Index inputs = layer.inputs[0] == kImage ? 3 : counts[layer.inputs[0]];
    add(names.weight, {layer.filters, inputs / layer.groups, layer.size, layer.size});
  }
  return entries;
}

/// None unless the numbers end with a layer. A negative variance shows that they only happen to.
std::optional<Weights> split(const Network& network, Index classes,
                             std::span<const float> numbers) {
  Weights weights{.classes = classes};
  const std::vector<Entry> entries = layout(with_classes(network, classes));
  for (const Entry& entry : entries) {
    if (entry.end > std::ssize(numbers)) break;
    const auto values = numbers.first(entry.end).last(element_count(entry.shape));
    if (entry.name.ends_with("running_var") && std::ranges::min(values) < 0) break;
    weights.tensors.emplace(entry.name, Tensor::from_floats(entry.shape, values));
    if (entry.end == std::ssize(numbers) && entry.shape.size() == 4) {
      weights.layers = &entry == &entries.back() ? network.size() : entry.layer + 1;
      return weights;
    }
  }
  return std::nullopt;
}

template <class T>
void append(std::string& bytes, std::span<const T> values) {
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

}  // namespace

Names names_of(Index layer) {
  const std::string conv = fmt::format("module_list.{}.Conv2d.", layer);
  const std::string norm = fmt::format("module_list.{}.BatchNorm2d.", layer);
  return {conv + "weight", conv + "bias",         norm + "weight",
          norm + "bias",   norm + "running_mean", norm + "running_var"};
}

std::string weights_bytes(const Network& network, const NamedTensors& tensors, Index images_seen) {
  constexpr std::array<std::int32_t, 3> kVersion{0, 2, 5};
  std::string bytes;
  append<std::int32_t>(bytes, kVersion);
  append<Index>(bytes, {&images_seen, 1});
  for (const Entry& entry : layout(network)) {
    const auto found = tensors.find(entry.name);
    if (found == tensors.end() || found->second.shape != entry.shape) {
      throw Failure("the model has no {} of shape {}", entry.name, to_string(entry.shape));
    }
    append<float>(bytes, found->second.to_floats());
  }
  return bytes;
}

Weights split_weights(const Network& network, std::span<const float> numbers) {
  const auto length = [&](Index classes) {
    return layout(with_classes(network, classes)).back().end;
  };
  const Index own = network.layers[network.heads().front()].head.classes;
  const Index per_class = length(2) - length(1);
  const Index beyond_one = std::ssize(numbers) - length(1);
  std::optional<Weights> weights = split(network, own, numbers);
  if (!weights && beyond_one >= 0 && beyond_one % per_class == 0) {
    weights = split(network, 1 + beyond_one / per_class, numbers);
  }
  if (!weights) {
    throw BadInput(
        "the weights do not fit: the file holds {} numbers, and the network takes {} for {} "
        "classes "
        "and {} for each further one. Nor are they its first layers, as in a backbone's file. "
        "Check that the file is complete and was made with this cfg",
        numbers.size(), length(own), own, per_class);
  }
  return *std::move(weights);
}

}  // namespace lockstep::tasks::darknet
