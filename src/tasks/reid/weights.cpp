#include "tasks/reid/weights.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/tasks/pretrained.hpp"

namespace lockstep::tasks::reid {
namespace {

using Shapes = std::map<std::string, Shape>;

bool holds(const std::string& name, std::string_view part) {
  return (name + '$').find(part) != std::string::npos;
}

/// Whether a name in the map holds `part`, in which '$' stands for the name's end.
template <class Map>
bool any_holds(const Map& named, std::string_view part) {
  return std::ranges::any_of(named, [&](const auto& entry) { return holds(entry.first, part); });
}

/// The head that `name` is in, with its dot; or empty.
std::string head_of(const std::string& name) {
  const std::string module = name.substr(0, name.find('.') + 1);
  const bool head = module == "heads." || module.ends_with("_head.") || module.ends_with("_pool.");
  return head ? module : "";
}

/// A part that a setting switches on, known by a piece of its tensors' names.
struct Part {
  std::string_view marker;
  std::string_view title;
  std::string_view with;
  std::string_view without;
};

constexpr std::array kParts{
    Part{"b1_pool.1.", "the heads of 2020's MGN", "model.architecture=mgn_2020",
         "model.architecture to mgn or baseline"},
    Part{"b1_head.", "MGN's branches", "model.architecture=mgn", "model.architecture=baseline"},
    Part{".IN.", "IBN layers", "model.ibn=true", "model.ibn=false"},
    Part{".se.", "squeeze-excite gates", "model.squeeze_excite=true", "model.squeeze_excite=false"},
    Part{"NL_", "non-local blocks", "model.non_local=true", "model.non_local=false"},
    Part{".p$", "a trained power of GeM", "model.pool=gem_trained", "model.pool to another kind"},
};

class Adoption {
 public:
  Adoption(NamedTensors weights, const Network& network, const graph::Variables& model)
      : network_(&network), tensors_(std::move(weights)) {
    for (const graph::Variable& variable : model.all()) shapes_[variable.name] = variable.shape;
    infer_stem();
    // Early versions of PyTorch kept statistics for instance norms that never used them.
    std::erase_if(tensors_, [](const auto& entry) {
      return entry.first.ends_with(".num_batches_tracked") || holds(entry.first, ".IN.running_");
    });
  }

  Pretrained run() && {
    take_pixels("pixel_mean", "image.mean");
    take_pixels("pixel_std", "image.std");
    const bool whole = std::ranges::any_of(
        tensors_, [](const auto& entry) { return !head_of(entry.first).empty(); });
    whole ? take_whole_model() : take_backbone();
    return {std::move(tensors_),
            [fresh = std::move(fresh_)](const std::string& name) { return fresh.contains(name); },
            std::move(notes_), std::move(structure_), !whole};
  }

 private:
  /// fast-reid's stem has pooled in ceil mode since November 2020. Its heads lost `bnneck` before
  /// that, and got `weight` after; the files in between do not tell. Only PyTorch counts batches.
  void infer_stem() {
    if (any_holds(tensors_, ".bnneck.")) {
      structure_["model.stem_pool"] = "padded";
    } else if (any_holds(tensors_, ".num_batches_tracked$") &&
               (tensors_.contains("heads.weight") || tensors_.contains("b1_head.weight"))) {
      structure_["model.stem_pool"] = "ceil";
    }
  }

  void take_pixels(const std::string& name, const std::string& key) {
    const auto entry = tensors_.extract(name);
    if (entry.empty()) return;
    std::vector<float> values = entry.mapped().to_floats();
    for (float& value : values) value /= 255;
    structure_[key] = fmt::format("[{:.5g}]", fmt::join(values, ","));
  }

  void take_whole_model() {
    if (std::erase_if(tensors_, [](const auto& entry) { return holds(entry.first, "memory."); }) >
        0) {
      notes_.emplace_back("The file's memory of features is not taken over.");
    }
    for (const Part& part : kParts) {
      refuse_surplus(part);
      if (!lacks(part)) continue;
      throw BadInput("the weights do not fit: the model has {}, and they do not. Set {}",
                     part.title, part.without);
    }
    tensors_ = renamed(tensors_, [&](const std::string& name) { return current_name(name); });
    require_same_positions();
    fit_ranks();
    reset_classifiers();
  }

  /// A trained ViT's grid need not be square, and its file does not tell its sides.
  void require_same_positions() const {
    const std::string name = "backbone.pos_embed";
    if (!shapes_.contains(name) || !tensors_.contains(name)) return;
    const Shape& theirs = tensors_.at(name).shape;
    if (theirs.size() != 3 || theirs[1] == shapes_.at(name)[1]) return;
    throw BadInput(
        "the weights do not fit: they have {} positions, and the model has {}. Set "
        "model.position_grid to the height and width, in patches, that they were trained at",
        theirs[1], shapes_.at(name)[1]);
  }

  /// Empty for a second copy of a tensor.
  std::string current_name(const std::string& name) const {
    const std::string head = head_of(name);
    const std::string rest = name.substr(head.size());
    if (head.ends_with("_pool.") && rest == "0.p") return same_as(name, "b1_pool.0.p");
    if (head.empty()) return name;
    if (rest == "classifier.weight")
      return tensors_.contains(head + "weight") ? "" : head + "weight";
    if (!rest.starts_with("bnneck.")) return name;
    const std::string neck =
        fmt::format("{}bottleneck.{}{}", head, network_->neck_index(), rest.substr(rest.find('.')));
    // Behind a reduction, a second norm may be a layer of its own and not an older copy.
    if (network_->neck_index() > 0) return same_as(name, neck);
    return tensors_.contains(neck) ? "" : neck;
  }

  /// A clash of different values is left for `renamed` to refuse.
  std::string same_as(const std::string& name, const std::string& wanted) const {
    const auto other = tensors_.find(wanted);
    const bool copy =
        name != wanted && other != tensors_.end() && other->second == tensors_.at(name);
    return copy ? "" : wanted;
  }

  void reset_classifiers() {
    for (const auto& [name, shape] : shapes_) {
      const auto given = tensors_.find(name);
      if (name != head_of(name) + "weight" || given == tensors_.end()) continue;
      const Shape& theirs = given->second.shape;
      if (theirs.size() != 2 || theirs[1] != shape[1] || theirs[0] == shape[0]) continue;
      if (fresh_.empty()) {
        notes_.push_back(
            fmt::format("The classifier is reset: it was for {} identities, and there are {}.",
                        theirs[0], shape[0]));
      }
      fresh_.insert(name);
    }
  }

  void take_backbone() {
    const std::string prefix = "backbone.";
    Pretrained plain =
        map_model_weights(std::exchange(tensors_, {}), network_->backbone(), prefix, {});
    for (const auto& [name, tensor] : plain.tensors) {
      for (const std::string& place : network_->places_of(name.substr(prefix.size()))) {
        tensors_[place] = tensor;
      }
    }
    for (const auto& [name, shape] : shapes_) {
      if (!head_of(name).empty() || (plain.optional(name) && !tensors_.contains(name))) {
        fresh_.insert(name);
      }
    }
    notes_ = std::move(plain.notes);
    fit_ranks();
  }

  /// Between matrices and 1x1 convolutions, and from a scalar to one element.
  void fit_ranks() {
    for (auto& [name, tensor] : tensors_) {
      if (!shapes_.contains(name)) continue;
      Shape& shape = tensor.shape;
      const std::size_t rank = shapes_.at(name).size();
      const bool pointwise = shape.size() == 4 && shape[2] == 1 && shape[3] == 1;
      if ((rank == 2 && pointwise) || (rank == 4 && shape.size() == 2) || shape.empty()) {
        shape.resize(rank, 1);
      }
    }
  }

  bool lacks(const Part& part) const {
    return any_holds(shapes_, part.marker) && !any_holds(tensors_, part.marker);
  }

  void refuse_surplus(const Part& part) const {
    if (!any_holds(tensors_, part.marker) || any_holds(shapes_, part.marker)) return;
    throw BadInput("the weights do not fit: they have {}, and the model does not. Set {}",
                   part.title, part.with);
  }

  const Network* network_;
  NamedTensors tensors_;
  /// The model's.
  Shapes shapes_;
  std::set<std::string> fresh_;
  std::vector<std::string> notes_;
  std::map<std::string, std::string> structure_;
};

}  // namespace

Pretrained map_weights(NamedTensors weights, const Network& network,
                       const graph::Variables& model) {
  return Adoption(std::move(weights), network, model).run();
}

}  // namespace lockstep::tasks::reid
