#include "lockstep/run/model/class_rows.hpp"

#include <algorithm>
#include <optional>

#include <fmt/ranges.h>

#include "lockstep/tasks/training_graph.hpp"

namespace lockstep::run {
namespace {

/// For each of `wanted`, its index in `known`.
std::vector<std::optional<Index>> places_in(const ClassNames& known, const ClassNames& wanted) {
  std::multimap<std::string_view, Index> unused;
  for (Index i = 0; i < std::ssize(known); ++i) unused.emplace(known[i], i);
  std::vector<std::optional<Index>> places;
  for (const std::string& name : wanted) {
    const auto first = unused.lower_bound(name);
    const bool found = first != unused.end() && first->first == name;
    places.push_back(found ? std::optional(unused.extract(first).mapped()) : std::nullopt);
  }
  return places;
}

/// The rows of the tensor `name`, which may have a wrapper's prefix; 0 if it is not there.
Index rows_of(const NamedTensors& tensors, const std::string& name) {
  for (const auto& [given, tensor] : tensors) {
    const bool named = given == name || given.ends_with("." + name);
    if (named && !tensor.shape.empty()) return tensor.shape[0];
  }
  return 0;
}

}  // namespace

ClassNames numbered_classes(Index count) {
  ClassNames names;
  for (Index label = 0; label < count; ++label) names.push_back(std::to_string(label));
  return names;
}

ClassNames new_classes(const ClassNames& known, const ClassNames& wanted) {
  const auto places = places_in(known, wanted);
  ClassNames names;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!places[i]) names.push_back(wanted[i]);
  }
  return names;
}

std::string some_classes(const ClassNames& names) {
  constexpr Index kMostNamed = 8;
  const Index named = std::min(kMostNamed, std::ssize(names));
  const Index others = std::ssize(names) - named;
  return fmt::format("'{}'{}", fmt::join(names.begin(), names.begin() + named, "', '"),
                     others > 0 ? fmt::format(" and {} more", others) : "");
}

ClassRows::ClassRows(const config::Recipe& recipe) : recipe_(&recipe) {
  graph::Variables one;
  graph::Variables two;
  const auto task = tasks::make_task(recipe, {1});
  layout_ = task->class_layout();
  tasks::prediction_graph(*task, one);
  tasks::prediction_graph(*tasks::make_task(recipe, {2}), two);
  for (std::size_t i = 0; i < one.all().size(); ++i) {
    const graph::Variable& variable = one.all()[i];
    const Shape& wider = two.all().at(i).shape;
    if (variable.shape.empty() || variable.shape[0] == wider[0]) continue;
    groups_[variable.name] = wider[0] - variable.shape[0];
    if (classifier_.empty()) classifier_ = variable.name;
  }
}

Index ClassRows::rows_for(Index classes, Index groups) const {
  return groups * (layout_.leading + layout_.shared + classes);
}

Index ClassRows::count_in(NamedTensors weights) const {
  if (classifier_.empty()) return 0;
  const auto task = tasks::make_task(*recipe_, {1});
  weights = task->unpack_weights(std::move(weights));
  Index rows = rows_of(weights, classifier_);
  if (rows == 0) rows = rows_of(task->map_weights(std::move(weights)).tensors, classifier_);
  const Index groups = groups_.at(classifier_);
  return std::max<Index>(0, (rows - rows_for(0, groups)) / groups);
}

void ClassRows::arrange(NamedTensors& tensors, const ClassNames& known, const ClassNames& wanted,
                        const NamedTensors& fresh) const {
  const auto places = places_in(known, wanted);
  for (auto& [path, tensor] : tensors) {
    const auto entry = groups_.find(path.substr(path.rfind('/') + 1));
    if (entry == groups_.end()) continue;
    const auto& [name, groups] = *entry;
    // A misfit is left for loading to name.
    if (tensor.shape.empty() || tensor.shape[0] != rows_for(std::ssize(known), groups)) continue;
    Shape shape = tensor.shape;
    shape[0] = rows_for(std::ssize(wanted), groups);
    const auto start = fresh.find("model/" + name);
    if (start != fresh.end() && start->second.shape != shape) continue;

    const std::vector<float> old = tensor.to_floats();
    const Index width = std::ssize(old) / tensor.shape[0];
    tensor = start != fresh.end() ? start->second : Tensor::zeros(DType::f32, shape);
    const auto copy = [&](Index from, Index to, Index rows) {
      std::copy_n(old.begin() + from * width, rows * width,
                  tensor.as<float>().begin() + to * width);
    };
    const Index leading = groups * layout_.leading;
    const Index shared = layout_.shared;
    copy(0, 0, leading);
    for (Index group = 0; group < groups; ++group) {
      const Index from = leading + group * (shared + std::ssize(known));
      const Index to = leading + group * (shared + std::ssize(wanted));
      copy(from, to, shared);
      for (Index i = 0; i < std::ssize(places); ++i) {
        if (const auto place = places[i]) copy(from + shared + *place, to + shared + i, 1);
      }
    }
  }
}

}  // namespace lockstep::run
