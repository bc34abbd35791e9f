#include "lockstep/run/recipe/description.hpp"

#include <algorithm>
#include <array>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/io/safetensors.hpp"
#include "lockstep/io/text.hpp"
#include "lockstep/nn/backbone.hpp"
#include "lockstep/run/job/process.hpp"
#include "lockstep/run/model/structure.hpp"
#include "lockstep/run/model/weights.hpp"
#include "lockstep/tasks/model_keys.hpp"
#include "lockstep/tasks/registry.hpp"

#include "run/model/run_model.hpp"
#include "run/recipe/published_config.hpp"
#include "run/train/run_files.hpp"

namespace lockstep::run {
namespace {

using config::Setting;
using config::Settings;

constexpr const char* kBackbone = "model.backbone";
constexpr const char* kFamily = "model.family";
/// The family of detectors whose weights are described, as those of ViTs are.
constexpr std::string_view kDescribedFamily = "rfdetr";
constexpr std::array kStructureKeys{kBackbone,
                                    "model.width",
                                    "model.blocks",
                                    "model.depth",
                                    "model.heads",
                                    "model.mlp_ratio",
                                    "model.qkv_bias",
                                    "model.patch",
                                    "model.registers",
                                    "model.position_grid",
                                    "model.position_resize",
                                    "model.norm_epsilon",
                                    "model.patch_stride",
                                    "model.score_scale",
                                    "model.windows",
                                    "model.maps",
                                    "model.projector_epsilon"};
constexpr std::array kStatisticsKeys{"image.mean", "image.std"};
constexpr std::array kResizingKeys{"image.size", "image.interpolation", "image.crop_fraction",
                                   "image.test_crop_from"};

bool is_among(const std::string& key, std::span<const char* const> keys) {
  return std::ranges::count(keys, key) > 0;
}

bool describes_model(const std::string& key) {
  return is_among(key, kStructureKeys) || key.starts_with("model.decoder.") ||
         is_among(key, kStatisticsKeys) || is_among(key, kResizingKeys);
}

/// Whether the backbone's published models differ in ways that their tensors do not show.
bool needs_description(const std::string& backbone) {
  return backbone.starts_with("vit_") || backbone.starts_with("dinov2_") ||
         backbone.starts_with("convnext_");
}

const Setting* last_setting_of(const Settings& settings, const std::string& key) {
  const auto found = std::ranges::find(settings.rbegin(), settings.rend(), key, &Setting::key);
  return found == settings.rend() ? nullptr : &*found;
}

std::string spelled(const Setting* setting) {
  if (setting == nullptr) return "";
  const std::string items = fmt::format("{}", fmt::join(setting->value.items, ","));
  return setting->value.list ? '[' + items + ']' : items;
}

/// As `description_of` gives it, or a whole recipe; none if Lockstep did not write the weights.
std::optional<Settings> own_description(const std::string& weights) {
  try {
    if (holds_checkpoint(weights) || names_checkpoint(weights)) {
      return config::parse_yaml(store::Checkpoint::read(model_file(weights)).history.recipe,
                                weights);
    }
    std::error_code absent;
    auto metadata = io::read_safetensors_metadata(std::filesystem::is_directory(weights, absent)
                                                      ? io::find_weights(weights).string()
                                                      : weights);
    if (!metadata.contains("fingerprint") || !metadata.contains("peer")) return std::nullopt;
    return config::parse_yaml(metadata[kDescriptionKey], weights);
  } catch (const BadInput&) {
    return std::nullopt;  // What is wrong with the file is for its loading to say.
  }
}

/// None unless the folder holds a run.
std::optional<Settings> description_in_run(const std::filesystem::path& run) {
  std::error_code absent;
  if (run.empty() || !std::filesystem::exists(run / store::kCheckpointFile, absent)) return {};
  try {
    Settings stored = config::parse_yaml(io::read_text(run / kRecipeFile), run.string());
    if (spelled(last_setting_of(stored, kBackbone)).empty()) return std::nullopt;
    return stored;
  } catch (const BadInput&) {
    return std::nullopt;
  }
}

class Describer {
 public:
  Describer(const DescriptionRequest& request, Settings& settings, const Settings& overrides)
      : request_(&request),
        settings_(&settings),
        overrides_(&overrides),
        task_(spelled(stated("task"))),
        named_(spelled(stated(kBackbone))),
        family_(spelled(stated(kFamily))) {}

  std::vector<std::string> notes() && {
    if (!takes_backbones()) return {};
    if (const auto stored = description_in_run(request_->run)) {
      take_from_run(*stored);
    } else if (request_->weights != kNoWeights) {
      if (const auto own = own_description(request_->weights)) {
        take_from_own_weights(*own);
      } else if (const auto published = fetch_config()) {
        take_from_config(*published);
      }
    }
    return std::move(notes_);
  }

 private:
  const Setting* stated(const std::string& key) const {
    const Setting* overriding = last_setting_of(*overrides_, key);
    return overriding != nullptr ? overriding : last_setting_of(*settings_, key);
  }

  /// Also finds the backbone that the recipe has by itself.
  bool takes_backbones() {
    std::vector<config::Key> keys;
    try {
      keys = tasks::task_kind(task_).keys();
    } catch (const BadInput&) {
      return false;  // The recipe's own check says where the task is misspelled.
    }
    const auto key = std::ranges::find(keys, kBackbone, &config::Key::name);
    if (key == keys.end()) return false;
    backbone_ = named_.empty() ? key->fallback : named_;
    for (const tasks::FamilyKeys& family : tasks::task_families(task_)) {
      if (named_.empty() && family.name == family_)
        backbone_ = std::ranges::find(family.keys, kBackbone, &config::Key::name)->fallback;
    }
    return named_.empty() || nn::find_backbone(named_) != nullptr;
  }

  /// Whether the recipe is complete without a description of a model on that backbone.
  bool stands_alone(const std::string& described) const {
    return !needs_description(backbone_) && (described == backbone_ || !named_.empty());
  }

  void take_from_run(const Settings& stored) {
    const std::string backbone = spelled(last_setting_of(stored, kBackbone));
    const bool from_nothing = spelled(last_setting_of(stored, kWeightsKey)) == kNoWeights;
    // A run that has given up its weights may still have its backbone from them.
    if (spelled(last_setting_of(stored, "task")) != task_ ||
        nn::find_backbone(backbone) == nullptr || (!named_.empty() && named_ != backbone) ||
        (from_nothing && backbone == backbone_)) {
      return;
    }
    take(stored, "the run " + request_->run.string(), named_.empty() || !stands_alone(backbone));
  }

  void take_from_own_weights(const Settings& own) {
    const std::string task = spelled(last_setting_of(own, "task"));
    const std::string backbone = spelled(last_setting_of(own, kBackbone));
    // Other tasks give some of the keys a meaning of their own.
    const auto plain = [](const std::string& name) { return name == "classify" || name == "reid"; };
    const bool whole_detector = is_whole_detector(own);
    if (task == task_) note_other_size(own);
    if ((!whole_detector && (!plain(task) || !plain(task_))) || stands_alone(backbone)) return;
    require_backbone(backbone);
    check_statistics(own, true);
    take(own, request_->weights, task == task_);
  }

  std::optional<PublishedConfig> fetch_config() {
    const std::string& weights = request_->weights;
    io::HubOptions hub = io::HubOptions::from_environment();
    hub.pausing = [](const std::string&) { throw_if_stop_requested(); };
    const bool cached = io::has_cached_weights(weights, hub);
    // Without a config, only the name tells whether the task's usual backbone is the right one.
    const bool known = !named_.empty() || weights.find(backbone_) != std::string::npos;
    const bool can_go_on =
        request_->trial ? known : !needs_description(backbone_) && (known || cached);
    const bool can_wait = !can_go_on || !(cached || request_->trial);
    if (!can_wait) {
      hub.retries = 0;
      hub.stall_limit = std::min(hub.stall_limit, std::chrono::seconds(5));
    }
    std::optional<PublishedConfig> published;
    try {
      published = read_published_config(weights, hub);
    } catch (const DamagedConfig&) {
      throw;
    } catch (const Error& error) {
      const bool refused = error.code() == ExitCode::bad_input;
      if (!can_go_on || (can_wait && !refused) || error.code() == ExitCode::run_again) throw;
      notes_.push_back(fmt::format(
          "The config of {} is out of reach, so the recipe alone describes the model, a {}.",
          weights, backbone_));
      return std::nullopt;
    }
    std::error_code absent;
    const bool named_well =
        io::is_url(weights) || io::is_hub_name(weights) || std::filesystem::exists(weights, absent);
    // This throws. With nothing to name the backbone, even `plan` would show another model.
    if (!named_well && named_.empty() && stated(kWeightsKey)->origin.starts_with("--set"))
      io::find_weights(weights);
    // DINOv2 and ConvNeXt all have ImageNet's, which is the default.
    if (!published && named_well && backbone_.starts_with("vit_") &&
        stated("image.mean") == nullptr) {
      throw BadInput(
          "model.weights {} comes without a config.json, and published ViTs differ in their "
          "normalisation. For Google's and most of timm's, add --set 'image.mean=[0.5,0.5,0.5]' "
          "--set 'image.std=[0.5,0.5,0.5]'. For DeiT, DINO and MAE, add "
          "--set 'image.mean=[0.485,0.456,0.406]'.",
          weights);
    }
    return published;
  }

  void take_from_config(PublishedConfig published) {
    const std::string backbone = spelled(last_setting_of(published.settings, kBackbone));
    // RF-DETR has its own way with the positions of any DINOv2.
    if (!is_whole_detector(published.settings) && family_ == kDescribedFamily) {
      std::erase_if(published.settings,
                    [](const Setting& one) { return one.key == "model.position_resize"; });
    }
    const bool resnet = named_.starts_with("resnet");
    // A config tells nothing of a backbone that it cannot name, or of a ResNet with other blocks.
    const bool beyond_config =
        backbone.empty()
            ? !named_.empty() && !resnet && !needs_description(named_)
            : nn::is_outside_backbone(named_) || (resnet && backbone.starts_with("resnet") &&
                                                  !spelled(stated("model.blocks")).empty());
    if (beyond_config) {
      std::erase_if(published.settings,
                    [](const Setting& one) { return !is_among(one.key, kStatisticsKeys); });
    } else if (backbone.empty()) {
      throw BadInput(
          "Lockstep cannot build model.weights {}: its config asks for {}. Choose a ViT, a DINOv2, "
          "a ConvNeXt or a ResNet of the usual kind.",
          request_->weights, published.unbuilt);
    } else {
      require_backbone(backbone);
    }
    check_statistics(published.settings, !stands_alone(backbone));
    const bool resizes = named_.empty() || !stands_alone(backbone);
    // The other tasks have sizes of their own, which have nothing to do with ImageNet's.
    take(published.settings, "the config of " + request_->weights, task_ == "classify" && resizes);
  }

  /// A recipe's file has a size that was not chosen for these weights.
  void note_other_size(const Settings& own) {
    constexpr const char* kSize = "image.size";
    const Setting* ours = stated(kSize);
    const std::string theirs = spelled(last_setting_of(own, kSize));
    if (ours == nullptr || ours->origin.starts_with("--set") || theirs.empty() ||
        spelled(ours) == theirs) {
      return;
    }
    notes_.push_back(fmt::format(
        "The recipe's {0} is {1}, and {2} was trained at another. For that, add --set '{0}={3}'.",
        kSize, spelled(ours), request_->weights, theirs));
  }

  /// Such weights fit no other family.
  bool is_whole_detector(const Settings& description) const {
    if (spelled(last_setting_of(description, kFamily)) != kDescribedFamily) return false;
    if (family_ == kDescribedFamily) return true;
    throw BadInput(
        "model.weights {} is an RF-DETR, and the recipe is for another kind of model. Start from "
        "detect/rfdetr-nano or detect/rfdetr-small.",
        request_->weights);
  }

  void require_backbone(const std::string& described) const {
    if (named_.empty() || named_ == described) return;
    throw BadInput(
        "{0}: model.backbone is {1}, but model.weights {2} is a {3}. Leave model.backbone out, or "
        "add --set model.backbone={3}, or name the weights of a {1}.",
        stated(kBackbone)->origin, named_, request_->weights, described);
  }

  /// A file's normalisation was chosen for the file's weights, and not for those of --set.
  void check_statistics(const Settings& description, bool strict) {
    std::string theirs;
    const Setting* inherited = nullptr;
    for (const char* key : kStatisticsKeys) {
      const Setting* ours = stated(key);
      const std::string value = spelled(last_setting_of(description, key));
      if (spelled(ours).empty() || value.empty() || same_setting(key, spelled(ours), value))
        continue;
      theirs += fmt::format(" --set '{}={}'", key, value);
      if (!ours->origin.starts_with("--set")) inherited = ours;
    }
    if (theirs.empty()) return;
    if (strict && inherited != nullptr && stated(kWeightsKey)->origin.starts_with("--set")) {
      throw BadInput(
          "{}: {} is not what {} was trained with. Add{}, or give the recipe's own values by --set "
          "to keep them.",
          inherited->origin, inherited->key, request_->weights, theirs);
    }
    notes_.push_back(
        fmt::format("The recipe normalises images otherwise than {} expects. For its way, add{}.",
                    request_->weights, theirs));
  }

  bool is_settled(const std::string& key) const {
    const auto any_stated = [&](std::initializer_list<const char*> keys) {
      return std::ranges::any_of(keys, [&](const char* one) { return stated(one) != nullptr; });
    };
    if (key == "image.crop_fraction")
      return any_stated({"image.crop_fraction", "image.test_crop_from"});
    // This is in pixels, so it fits only the size that it came with.
    if (key == "image.test_crop_from") {
      return any_stated(
          {"image.crop_fraction", "image.test_crop_from", "image.size", "image.test_size"});
    }
    return stated(key) != nullptr;
  }

  void take(const Settings& description, const std::string& source, bool with_resizing) {
    Settings taken;
    std::vector<std::string> words;
    for (const Setting& setting : description) {
      if (!describes_model(setting.key) || is_settled(setting.key)) continue;
      if (!with_resizing && is_among(setting.key, kResizingKeys)) continue;
      taken.push_back({setting.key, setting.value, source});
      words.push_back(setting.key + ' ' + spelled(&setting));
    }
    if (taken.empty()) return;
    std::ranges::move(taken, std::back_inserter(*settings_));
    notes_.push_back(fmt::format("From {}: {}.", source, fmt::join(words, ", ")));
  }

  const DescriptionRequest* request_;
  Settings* settings_;
  const Settings* overrides_;
  std::string task_;
  /// The backbone and the family that the recipe states, if any.
  std::string named_;
  std::string family_;
  /// The backbone that the recipe has unless it is told another.
  std::string backbone_;
  std::vector<std::string> notes_;
};

}  // namespace

std::string description_of(const config::Recipe& recipe) {
  std::string yaml;
  for (const Setting& setting : config::parse_yaml(recipe.yaml(), "the recipe")) {
    if (setting.key != "task" && setting.key != kFamily && !describes_model(setting.key)) continue;
    yaml += fmt::format("{}: {}\n", setting.key, recipe.spelling(setting.key));
  }
  return yaml;
}

std::vector<std::string> add_description(const DescriptionRequest& request, Settings& settings,
                                         const Settings& overrides) {
  return Describer(request, settings, overrides).notes();
}

}  // namespace lockstep::run
