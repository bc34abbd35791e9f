#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"
#include "lockstep/nn/layers.hpp"

/// The networks that `model.backbone` names. Each serves every task that its feature maps fit.
namespace lockstep::nn {

struct FeatureMap {
  /// [N, height, width, channels].
  Value value;
  /// The input's pixels from one cell to the next.
  Index stride = 1;
};

/// A file's tensors under a backbone's own names.
struct BackboneWeights {
  NamedTensors tensors;
  /// A variable that has one of these in its name starts afresh if the file lacks it.
  std::vector<std::string> optional;
  /// Sentences for the user.
  std::vector<std::string> notes;
  /// Empty, unless the backbone will compute other features than it did in the file's model. Then
  /// it says why, and which key to set.
  std::string mismatch;
};

class Backbone {
 public:
  virtual ~Backbone() = default;

  /// At least one map, the finest first. `images` is normalised, [N, height, width, 3].
  virtual std::vector<FeatureMap> build(const Scope& scope, Value images) const = 0;
  /// What the backbone's published classifier takes, as fp32 [N, C], with the variables of `build`.
  /// Unless this is overridden, that is the mean of the last map.
  virtual Value embed(const Scope& scope, Value images) const;

  /// The names of that classifier's module in published files. The first is timm's.
  virtual std::vector<std::string> classifier_names() const { return {"fc"}; }
  /// The variable for a published file's tensor, both named from the backbone's own scope. Empty
  /// for a tensor that is to be left out. A variable's name must give itself.
  virtual std::string variable_name(const std::string& given) const { return given; }
  /// Renames each tensor by `variable_name`. Override it if a file needs more than new names.
  virtual BackboneWeights map_weights(NamedTensors weights) const;
};

/// Backbones that share their code and their keys.
struct BackboneKind {
  /// The values of `model.backbone` that choose it.
  std::vector<std::string> names;
  /// A recipe has these keys only if it names this kind, so two kinds may use one name. A task may
  /// give a shipped backbone's key another default, as `text` does for `model.width`.
  std::vector<config::Key> keys;
  /// `recipe` has `model.backbone`, `seed` and `keys`, and lasts only for the call.
  std::function<std::unique_ptr<Backbone>(const config::Recipe& recipe)> make;
  /// Says which keys have no effect in a recipe. May be null.
  config::Dependences dependences = nullptr;
};

/// Call it on every rank, before any recipe is read. Throws Failure for a name that is taken.
void register_backbone(BackboneKind kind);
const std::vector<BackboneKind>& backbone_kinds();
/// Null if no backbone has that name.
const BackboneKind* find_backbone(const std::string& name);
/// Whether `name` came through register_backbone.
bool is_outside_backbone(const std::string& name);

/// `model.backbone`, for a task's keys. A recipe then has the chosen backbone's keys too.
config::Key backbone_key(const std::string& fallback);

/// The backbone that the recipe names. `instead` gives some of its keys other values than the
/// recipe's, or with a null their defaults. A value for a key that it lacks is BadInput.
std::unique_ptr<Backbone> make_backbone(const config::Recipe& recipe,
                                        const config::Settings& instead = {});

/// Backbone::build, for tasks. Throws Failure if the maps are not as that function promises.
std::vector<FeatureMap> feature_maps(const Backbone& backbone, const Scope& scope, Value images);

/// The deepest of the maps with that stride. If there is none, throws BadInput that names the
/// recipe's backbone.
Value map_at_stride(const std::vector<FeatureMap>& maps, Index stride,
                    const config::Recipe& recipe);

/// `weights` under new names. Those whose new name is empty are left out.
NamedTensors renamed(NamedTensors weights,
                     const std::function<std::string(const std::string&)>& new_name);

}  // namespace lockstep::nn
