#include "lockstep/tasks/model_keys.hpp"

#include <algorithm>
#include <optional>
#include <set>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/config/faults.hpp"
#include "lockstep/nn/backbone.hpp"
#include "lockstep/tasks/registry.hpp"

namespace lockstep::tasks {
namespace {

using config::Key;
using config::Setting;
using config::Settings;

constexpr const char* kBackboneKey = "model.backbone";
constexpr const char* kFamilyKey = "model.family";

bool declares(const std::vector<Key>& keys, const std::string& name) {
  return std::ranges::count(keys, name, &Key::name) > 0;
}

bool takes(const FamilyKeys& family, const std::string& backbone) {
  const auto key = std::ranges::find(family.keys, kBackboneKey, &Key::name);
  return key != family.keys.end() && std::ranges::count(key->choices, backbone) > 0;
}

/// Skips the keys that are not there.
void set_defaults(std::vector<Key>& keys, const std::map<std::string, std::string>& defaults) {
  for (Key& key : keys) {
    if (const auto found = defaults.find(key.name); found != defaults.end()) {
      key.fallback = found->second;
    }
  }
}

Settings settings_of_key(Settings settings, const std::string& key) {
  std::erase_if(settings, [&](const Setting& setting) { return setting.key != key; });
  return settings;
}

bool asks_for_nothing(const config::Value& value) {
  return value.items.empty() || value == config::Value{{"false"}};
}

std::set<std::string> names_of_all_keys() {
  std::set<std::string> names;
  for (const std::string& task : task_names()) {
    std::ranges::move(task_key_names(task), std::inserter(names, names.end()));
  }
  return names;
}

/// Gathers a recipe's keys, of which some decide what others there are.
class KeyChoice {
 public:
  KeyChoice(std::vector<Key> keys, Settings settings, Settings overrides)
      : keys_(std::move(keys)), settings_(std::move(settings)), overrides_(std::move(overrides)) {}

  config::Recipe recipe() && {
    const std::string name = value_of("task");
    const TaskKind& task = task_kind(name);
    std::ranges::move(task_keys(task.name), std::back_inserter(keys_));
    std::map<std::string, std::string> backbone_defaults = task.backbone_defaults;
    if (const std::optional<FamilyKeys> family = chosen_family(task.name)) {
      for (const Key& key : family->keys) {
        const auto shared = std::ranges::find(keys_, key.name, &Key::name);
        (shared == keys_.end() ? keys_.emplace_back() : *shared) = key;
      }
      for (const auto& [key, value] : family->backbone_defaults) backbone_defaults[key] = value;
      if (value_of(kFamilyKey).empty())
        overrides_.push_back({kFamilyKey, {{family->name}}, "default"});
    }
    if (const std::string backbone = value_of(kBackboneKey); !backbone.empty()) {
      add_backbone_keys(backbone, backbone_defaults);
      drop_other_backbones_keys(backbone);
    }
    drop_other_models_keys(task.name);
    if (value_of("model.weights") == "none") set_defaults(keys_, task.defaults_without_weights);
    std::optional<config::Recipe> recipe;
    faults_.attempt([&] { recipe.emplace(keys_, settings_, overrides_); });
    faults_.throw_if_any();
    return std::move(recipe.value());
  }

 private:
  /// Checked. Empty if the key is undeclared or has none.
  std::string value_of(const std::string& name) const {
    const auto key = std::ranges::find(keys_, name, &Key::name);
    if (key == keys_.end()) return "";
    const config::Recipe alone({*key}, settings_of_key(settings_, name),
                               settings_of_key(overrides_, name));
    return alone.has(name) ? alone.text(name) : "";
  }

  /// The last setting of `key`, which is the one that counts.
  std::optional<Setting> last_setting(const std::string& key) const {
    for (const Settings* all : {&overrides_, &settings_}) {
      if (const Settings found = settings_of_key(*all, key); !found.empty()) return found.back();
    }
    return std::nullopt;
  }

  std::optional<FamilyKeys> chosen_family(const std::string& task) const {
    const std::vector<FamilyKeys> families = task_families(task);
    if (families.empty()) return std::nullopt;
    const std::string backbone = value_of(kBackboneKey);
    const auto family_taking = [&](const std::string& name) {
      return std::ranges::find_if(families,
                                  [&](const FamilyKeys& one) { return takes(one, name); });
    };
    const auto implied = family_taking(backbone);
    if (implied == families.end()) throw Failure("no family of {} takes {}", task, backbone);
    for (const Setting& written : settings_of_key(settings_, kBackboneKey)) {
      const auto own = family_taking(written.value.items.empty() ? "" : written.value.items[0]);
      if (own == families.end() || own == implied) continue;
      throw BadInput(
          "{}: this recipe is for the family {}, and the backbone {} goes with {}. Start from a "
          "recipe of that family.",
          written.origin, own->name, backbone, implied->name);
    }
    const auto named = std::ranges::find(families, value_of(kFamilyKey), &FamilyKeys::name);
    if (named == families.end()) return *implied;
    const std::optional<Setting> given = last_setting(kBackboneKey);
    if (!given || takes(*named, backbone)) return *named;
    throw BadInput(
        "{}: model.family is {}, which does not take the backbone {}. That goes with the family "
        "{}.",
        given->origin, named->name, backbone, implied->name);
  }

  void add_backbone_keys(const std::string& backbone,
                         const std::map<std::string, std::string>& defaults) {
    const nn::BackboneKind* kind = nn::find_backbone(backbone);
    if (kind == nullptr) return;
    std::vector<Key> keys = kind->keys;
    const auto taken = [&](const Key& key) { return declares(keys_, key.name); };
    // A task knows what a key means to the shipped backbones, but not to any other.
    if (!nn::is_outside_backbone(backbone)) {
      set_defaults(keys, defaults);
      std::erase_if(keys, taken);
    } else if (const auto clash = std::ranges::find_if(keys, taken); clash != keys.end()) {
      throw Failure("the backbone {} has a key {}, and so has the task {}. Rename the backbone's",
                    backbone, clash->name, value_of("task"));
    }
    std::ranges::move(keys, std::back_inserter(keys_));
  }

  /// A recipe can thus be given another backbone from the command line.
  void drop_other_backbones_keys(const std::string& backbone) {
    const auto foreign = [&](const Setting& setting) {
      return !declares(keys_, setting.key) && !backbones_with(setting.key).empty();
    };
    std::map<std::string, Setting> last;
    for (Settings* all : {&settings_, &overrides_}) {
      for (const Setting& setting : *all) {
        if (foreign(setting)) last[setting.key] = setting;
      }
      std::erase_if(*all, foreign);
    }
    std::erase_if(last, [](const auto& entry) { return asks_for_nothing(entry.second.value); });
    if (last.empty()) return;
    std::string remedy;
    for (const auto& [key, ignored] : last) remedy += fmt::format(" --set {}=null", key);
    const Setting& first = last.begin()->second;
    faults_.add(fmt::format(
        "{}: the backbone {} has no {}, which is a key of {}. Leave out what it lacks, or add{}",
        first.origin, backbone, first.key, fmt::join(backbones_with(first.key), ", "), remedy));
  }

  /// Whose key `name` is, since it is not this recipe's.
  std::string owners_of(const std::string& name, const std::string& task) const {
    std::vector<std::string> owners;
    for (const FamilyKeys& family : task_families(task)) {
      if (declares(family.keys, name)) owners.push_back(family.name);
    }
    if (!owners.empty()) {
      return fmt::format("the family {}, and this recipe's family is {}",
                         fmt::join(owners, " and of "), value_of(kFamilyKey));
    }
    for (const std::string& other : task_names()) {
      if (std::ranges::count(task_key_names(other), name) > 0) owners.push_back(other);
    }
    return fmt::format("the task {}, and this recipe's task is {}", fmt::join(owners, " and of "),
                       task);
  }

  /// `lockstep keys` lists them, so they must not be called unknown.
  void drop_other_models_keys(const std::string& task) {
    std::set<std::string> known;
    for (const Key& key : keys_) {
      known.insert(key.name);
      for (auto dot = key.name.find('.'); dot != std::string::npos;
           dot = key.name.find('.', dot + 1)) {
        known.insert(key.name.substr(0, dot));
      }
    }
    std::set<std::string> listed;
    const auto foreign = [&](const Setting& setting) {
      if (known.contains(setting.key)) return false;
      if (listed.empty()) listed = names_of_all_keys();
      if (!listed.contains(setting.key)) return false;
      faults_.add(fmt::format("{}: {} is a key of {}. Leave it out.", setting.origin, setting.key,
                              owners_of(setting.key, task)));
      return true;
    };
    std::erase_if(settings_, foreign);
    std::erase_if(overrides_, foreign);
  }

  config::Faults faults_;
  std::vector<Key> keys_;
  Settings settings_;
  Settings overrides_;
};

}  // namespace

std::vector<FamilyKeys> task_families(const std::string& task) {
  const TaskKind& kind = task_kind(task);
  return kind.families == nullptr ? std::vector<FamilyKeys>() : kind.families();
}

std::vector<std::string> task_key_names(const std::string& task) {
  std::vector<std::string> names;
  const auto add = [&](const std::vector<Key>& keys) {
    for (const Key& key : keys) names.push_back(key.name);
  };
  add(task_keys(task));
  for (const FamilyKeys& family : task_families(task)) add(family.keys);
  for (const nn::BackboneKind& kind : nn::backbone_kinds()) add(kind.keys);
  return names;
}

std::vector<std::string> backbones_with(const std::string& key) {
  std::vector<std::string> names;
  for (const nn::BackboneKind& kind : nn::backbone_kinds()) {
    if (declares(kind.keys, key)) names.insert(names.end(), kind.names.begin(), kind.names.end());
  }
  return names;
}

config::Recipe make_recipe(std::vector<Key> keys, Settings settings, Settings overrides) {
  return KeyChoice(std::move(keys), std::move(settings), std::move(overrides)).recipe();
}

std::vector<config::Dependence> model_dependences(const config::Recipe& recipe) {
  std::vector<config::Dependence> all;
  const auto add = [&](config::Dependences owner) {
    if (owner != nullptr) std::ranges::move(owner({&recipe}), std::back_inserter(all));
  };
  add(task_kind(recipe.text("task")).dependences);
  const nn::BackboneKind* backbone =
      recipe.has(kBackboneKey) ? nn::find_backbone(recipe.text(kBackboneKey)) : nullptr;
  if (backbone != nullptr) add(backbone->dependences);
  return all;
}

}  // namespace lockstep::tasks
