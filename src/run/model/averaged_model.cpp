#include "run/model/averaged_model.hpp"

#include <array>

#include "lockstep/nn/average.hpp"

namespace lockstep::run {
namespace {

constexpr std::string_view kModel = "model/";
constexpr std::string_view kAverage = "optimizer/average/";
constexpr std::string_view kTrained = "optimizer/trained/";
constexpr const char* kCount = "optimizer/averaged";

graph::Graph graph_of(graph::Variables& variables, void (*append)(graph::Graph&)) {
  graph::Graph graph(variables, {1, 1}, graph::Phase::training);
  append(graph);
  return graph;
}

bool has_group(const NamedTensors& state, std::string_view group) {
  const auto first = state.lower_bound(std::string(group));
  return first != state.end() && first->first.starts_with(group);
}

void move_group(NamedTensors& state, std::string_view from, std::string_view to) {
  while (has_group(state, from)) {
    auto node = state.extract(state.lower_bound(std::string(from)));
    node.key().replace(0, from.size(), to);
    state.insert(std::move(node));
  }
}

}  // namespace

AveragedModel::AveragedModel(Averaging rule, graph::Variables& variables, graph::State& state,
                             device::Device& device)
    : rule_(std::move(rule)),
      arena_(device),
      blend_(graph_of(variables, nn::blend_average), state, arena_, nullptr),
      swap_(graph_of(variables, nn::swap_average), state, arena_, nullptr) {}

void AveragedModel::after_step(Index step) {
  if (const auto blend = rule_.blend_after(step, count_)) {
    blend_.set("blend", Tensor::from_floats({2}, std::array{static_cast<float>(blend->share),
                                                            static_cast<float>(blend->growth)}));
    blend_.run();
    ++count_;
  }
  if (step == rule_.end() && count_ > 0) swap_.run();
  shown_ = rule_.shown_throughout() && count_ > 0;
}

void AveragedModel::swap_if_shown() {
  if (shown_) swap_.run();
}

void AveragedModel::describe(NamedTensors& state) const {
  (state[kCount] = Tensor::zeros(DType::i64, {})).as<Index>()[0] = count_;
  if (!shown_) return;
  move_group(state, kModel, kTrained);
  move_group(state, kAverage, kModel);
}

void AveragedModel::restore(const NamedTensors& state) {
  const auto count = state.find(kCount);
  const bool counted =
      count != state.end() && count->second.dtype == DType::i64 && count->second.shape.empty();
  count_ = counted ? count->second.as<Index>()[0] : 0;
  shown_ = has_group(state, kTrained);
}

NamedTensors AveragedModel::for_training(NamedTensors state) {
  if (has_group(state, kTrained)) {
    move_group(state, kModel, kAverage);
    move_group(state, kTrained, kModel);
  }
  return state;
}

}  // namespace lockstep::run
