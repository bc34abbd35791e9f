#include "tools/prune/ranking.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/numbers.hpp"
#include "lockstep/store/scale_spread.hpp"

namespace lockstep::tools {
namespace {

constexpr Index kRegularMultiple = 32;
/// What `regular` leaves of a layer that had nothing to keep.
constexpr Index kRegularRemnant = 8;

std::span<const float> scales_of(const Detector& model, Index layer) {
  return model.tensors.at(darknet::names_of(layer).scale).as<float>();
}

}  // namespace

const std::vector<std::string>& prune_method_names() {
  static const std::vector<std::string> names{"normal", "regular", "shortcut", "slim", "layer"};
  return names;
}

const std::string& name_of(PruneMethod method) {
  return prune_method_names().at(static_cast<std::size_t>(method));
}

Index sparsity_mode_for(PruneMethod method) {
  if (method == PruneMethod::layer) return 2;
  return method == PruneMethod::normal || method == PruneMethod::regular ? 0 : 1;
}

Index Cut::size() const {
  return std::ranges::count(groups, true) + std::ssize(blocks);
}

Ranking::Ranking(const Detector& model, PruneMethod method)
    : model_(&model), method_(method), groups_(find_channel_groups(model.network)) {
  method == PruneMethod::layer ? rank_blocks() : rank_groups();
  std::ranges::stable_sort(ranked_, {}, &Ranked::scale);
  if (method == PruneMethod::layer) return;
  places_.resize(groups_.all.size());
  for (Index place = 0; place < size(); ++place) places_[ranked_[place].number] = place;
}

void Ranking::rank_groups() {
  const Index mode = sparsity_mode_for(method_);
  const std::vector<Index> penalised = darknet::penalised_layers(model_->network, mode);
  const auto is_penalised = [&](Channel gate) {
    return std::ranges::binary_search(penalised, gate.layer);
  };
  for (Index number = 0; number < std::ssize(groups_.all); ++number) {
    const ChannelGroup& group = groups_.all[number];
    if (group.fixed || group.gates.empty() || (group.through_shortcut && mode == 0) ||
        !std::ranges::all_of(group.gates, is_penalised)) {
      continue;
    }
    const bool by_first = method_ == PruneMethod::shortcut && group.through_shortcut;
    float largest = 0;
    for (const Channel gate : std::span(group.gates).first(by_first ? 1 : group.gates.size())) {
      largest = std::max(largest, std::abs(scales_of(*model_, gate.layer)[gate.index]));
    }
    ranked_.push_back({largest, number});
  }
}

void Ranking::rank_blocks() {
  blocks_ = residual_blocks(model_->network);
  for (const ResidualBlock& block : blocks_) {
    double sum = 0;
    const std::span<const float> scales = scales_of(*model_, block.gate);
    for (const float scale : scales) sum += std::abs(scale);
    ranked_.push_back({static_cast<float>(sum / static_cast<double>(scales.size())), size()});
  }
}

std::vector<float> Ranking::scales() const {
  std::vector<float> scales(ranked_.size());
  std::ranges::transform(ranked_, scales.begin(), &Ranked::scale);
  return scales;
}

double Ranking::safe_ratio() const {
  const auto in_use = std::ranges::lower_bound(ranked_, store::kNearZero, {}, &Ranked::scale);
  const Index percent = 100 * (in_use - ranked_.begin()) / size();
  return static_cast<double>(percent) / 100;
}

bool Ranking::prepared_by(Index mode) const {
  return std::ranges::includes(
      darknet::penalised_layers(model_->network, mode),
      darknet::penalised_layers(model_->network, sparsity_mode_for(method_)));
}

bool Ranking::widen(Cut& cut, Index layer, double layer_keep, Index multiple) const {
  const std::vector<Index>& own = groups_.of(layer);
  std::vector<Index> removed;
  std::ranges::copy_if(own, std::back_inserter(removed), [&](Index s) { return cut.groups[s]; });
  const Index width = std::ssize(own);
  const Index kept = width - std::ssize(removed);
  const Index least = std::max<Index>(1, share_of(layer_keep, width));
  Index wanted = std::max(kept, least);
  if (method_ == PruneMethod::regular) {
    const bool remnant = wanted <= kRegularRemnant && (kept == 0 || kept == kRegularRemnant);
    wanted = remnant ? kRegularRemnant : round_up(wanted, kRegularMultiple);
  }
  wanted = std::min(width, round_up(wanted, multiple));
  if (kept < least) ++cut.layers_held;
  std::ranges::sort(removed, std::greater{}, [&](Index group) { return places_[group]; });
  for (Index i = 0; i < wanted - kept; ++i) cut.groups[removed[i]] = false;
  return wanted > kept;
}

Cut Ranking::cut(double ratio, double layer_keep, Index multiple) const {
  Cut cut{std::vector<bool>(groups_.all.size())};
  for (const Ranked& weak : std::span(ranked_).first(share_of(ratio, size()))) {
    if (method_ == PruneMethod::layer) {
      cut.blocks.push_back(blocks_[weak.number]);
    } else {
      cut.groups[weak.number] = true;
    }
  }
  // Widening one layer widens those tied to it, perhaps by less than they need.
  for (bool changed = true; changed;) {
    changed = false;
    for (Index layer = 0; layer < model_->network.size(); ++layer) {
      if (model_->network.layers[layer].kind != darknet::Kind::convolutional) continue;
      changed = widen(cut, layer, layer_keep, multiple) || changed;
    }
  }
  return cut;
}

}  // namespace lockstep::tools
