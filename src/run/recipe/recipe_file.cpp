#include "lockstep/run/recipe/recipe_file.hpp"

#include <algorithm>

#include "lockstep/base/activity.hpp"
#include "lockstep/importers/importer.hpp"
#include "lockstep/run/model/weights.hpp"
#include "lockstep/run/recipe/description.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/run/recipe/shipped_recipes.hpp"
#include "lockstep/store/file_kinds.hpp"
#include "lockstep/tasks/model_keys.hpp"

#include "run/data/data_keys.hpp"
#include "run/train/run_files.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;
using config::Setting;
using config::Settings;

/// What rank 0 makes of the files.
struct Reading {
  Settings settings;
  Settings overrides;
  std::vector<std::string> notes;
  std::string data;
  std::string out;
};

/// The last setting of `key`, which is the one that counts.
Setting* find(Settings& settings, const std::string& key) {
  Setting* last = nullptr;
  for (Setting& setting : settings) {
    if (setting.key == key) last = &setting;
  }
  return last;
}

/// The text that a key has in the end; empty unless that is a single item.
std::string text_of(Reading& reading, const std::string& key) {
  const Setting* setting = find(reading.overrides, key);
  if (setting == nullptr) setting = find(reading.settings, key);
  const bool single = setting != nullptr && !setting->value.list && !setting->value.is_null();
  return single ? setting->value.items.front() : "";
}

std::vector<std::string> key_names(const std::string& task) {
  std::vector<std::string> names = tasks::task_key_names(task);
  for (const config::Key& key : common_keys()) names.push_back(key.name);
  return names;
}

Reading read_peers(const importers::Importer& importer, const importers::ConfigFile& file,
                   const std::vector<std::string>& overrides, Use use) {
  importers::ImportRequest request{.our_keys = key_names(importer.task),
                                   .evaluating = use == Use::evaluation || use == Use::inference,
                                   .training = use == Use::training};
  for (const std::string& text : overrides) {
    config::Assignment assignment = config::parse_assignment(text);
    if (std::ranges::count(request.our_keys, assignment.key) > 0) {
      request.our_overrides.push_back(config::parse_override(text));
    } else {
      request.overrides.push_back(std::move(assignment));
    }
  }
  importers::Imported imported = importer.translate(file, request);
  imported.settings.push_back({"task", {.items = {importer.task}}, file.path.string()});
  imported.notes.insert(imported.notes.begin(), fmt::format("Reading {} as a config of {}.",
                                                            file.path.string(), importer.peer));
  return {std::move(imported.settings), std::move(request.our_overrides), std::move(imported.notes),
          imported.data, imported.out};
}

Reading read_ours(const importers::ConfigFile& file, const std::vector<std::string>& overrides) {
  Reading reading{.settings = config::parse_yaml(file.text, file.path.string())};
  for (const std::string& text : overrides) {
    reading.overrides.push_back(config::parse_override(text));
  }
  return reading;
}

/// Where a path in `key` starts from: the recipe's `folder`, unless the command line gave it.
fs::path base_of(Reading& reading, const std::string& key, const fs::path& folder) {
  return find(reading.overrides, key) != nullptr ? fs::path() : folder;
}

void include(Reading& reading, const importers::Inclusion& inclusion, const fs::path& folder) {
  const std::string& key = inclusion.key;
  const std::string name = text_of(reading, key);
  if (name.empty()) return;
  const bool overrides = find(reading.overrides, key) != nullptr;
  Settings& target = overrides ? reading.overrides : reading.settings;
  importers::Imported included =
      inclusion.read(base_of(reading, key, folder) / config::written_path(name));
  std::erase_if(included.settings,
                [&](const Setting& setting) { return find(target, setting.key) != nullptr; });
  target.insert(target.begin(), included.settings.begin(), included.settings.end());
  reading.notes.insert(reading.notes.end(), included.notes.begin(), included.notes.end());
  for (Settings* settings : {&reading.settings, &reading.overrides}) {
    for (Setting& setting : *settings) {
      if (setting.key == key) setting.value = {};
    }
  }
}

void choose_data(Reading& reading, const Job& job, Use use) {
  std::error_code ignored;
  if (!job.data.empty()) {
    reading.data = job.data;
  } else if (!reading.data.empty() && fs::exists(reading.data, ignored)) {
    reading.notes.push_back(fmt::format("The data is the config's: {}", reading.data));
  } else if (use == Use::training || use == Use::evaluation) {
    throw BadInput(
        "--data DIR is missing{}.",
        reading.data.empty() ? "" : ", and the config's " + reading.data + " does not exist");
  } else if (!reading.data.empty()) {
    reading.notes.push_back(fmt::format("Going without data: the config's {} does not exist.",
                                        std::exchange(reading.data, {})));
  }
}

/// A peer's config describes a dataset, and --data may name another.
void replace_dataset(Reading& reading, const config::Recipe& recipe, const Job& job) {
  std::error_code ignored;
  if (job.data.empty() || fs::equivalent(job.data, reading.data, ignored)) return;
  const auto overrides = overrides_for_other_data(recipe, RecipeOrigin::peers_config, job.data);
  if (overrides.empty()) return;
  for (const std::string& text : overrides) {
    reading.overrides.push_back(config::parse_override(text));
  }
  reading.notes.push_back(describe_other_data(overrides));
}

/// A run's copy of its recipe comes before its checkpoint's, since the user may have edited it.
const importers::Importer* read_config(importers::ConfigFile& file, Use use) {
  if (store::holds_run(file.path)) {
    if (!fs::exists(file.path / kRecipeFile)) {
      file.path = store::checkpoint_in(file.path);
      file.text = store::History::read(store::open_run_file(file.path)).recipe;
      return nullptr;
    }
    file.path /= kRecipeFile;
  }
  const bool of_model = use == Use::evaluation || use == Use::inference;
  store::refuse_other_kind(file.path, of_model ? store::Wanted::model : store::Wanted::recipe);
  return importers::identify(file);
}

Reading read_files(const Job& job, const fs::path& name, Use use,
                   const std::optional<fs::path>& run) {
  const fs::path path = find_recipe(name);
  importers::ConfigFile file{.path = path};
  const importers::Importer* importer = read_config(file, use);
  Reading reading = importer != nullptr ? read_peers(*importer, file, job.overrides, use)
                                        : read_ours(file, job.overrides);
  if (path != name) reading.notes.push_back(fmt::format("The recipe is {}.", path.string()));
  // An importer has found its files already.
  const fs::path folder = importer != nullptr ? fs::path() : file.path.parent_path();
  for (const importers::Inclusion& inclusion : importers::inclusions()) {
    if (inclusion.task == text_of(reading, "task")) include(reading, inclusion, folder);
  }
  const std::string key = "model.weights";
  const std::string weights = locate_weights(text_of(reading, key), base_of(reading, key, folder));
  DescriptionRequest request{.weights = weights, .trial = use == Use::trial};
  if (run) request.run = run->empty() ? fs::path(reading.out) : *run;
  std::ranges::move(add_description(request, reading.settings, reading.overrides),
                    std::back_inserter(reading.notes));
  const config::Recipe recipe = resolve_recipe(reading.settings, reading.overrides);
  reading.overrides.push_back({key, {.items = {weights}}, recipe.origin(key)});
  if (importer != nullptr) replace_dataset(reading, recipe, job);
  choose_data(reading, job, use);
  return reading;
}

/// Carries a Reading between ranks, as texts that each follow their length.
class Wire {
 public:
  /// For writing.
  Wire() = default;
  explicit Wire(std::string bytes) : bytes_(std::move(bytes)), reading_(true) {}

  const std::string& bytes() const { return bytes_; }

  void pass(Reading& reading) {
    pass(reading.settings);
    pass(reading.overrides);
    pass(reading.notes);
    pass(reading.data);
    pass(reading.out);
  }

 private:
  std::size_t pass_count(std::size_t count) {
    if (!reading_) {
      bytes_ += fmt::format("{} ", count);
      return count;
    }
    const std::size_t start = std::exchange(at_, bytes_.find(' ', at_) + 1);
    return std::stoull(bytes_.substr(start, at_ - start));
  }

  void pass(std::string& text) {
    const std::size_t size = pass_count(text.size());
    if (reading_) {
      text = bytes_.substr(std::exchange(at_, at_ + size), size);
    } else {
      bytes_ += text;
    }
  }

  void pass(Setting& setting) {
    pass(setting.key);
    pass(setting.origin);
    pass(setting.value.items);
    setting.value.list = pass_count(setting.value.list ? 1 : 0) == 1;
  }

  template <class T>
  void pass(std::vector<T>& items) {
    items.resize(pass_count(items.size()));
    for (T& item : items) pass(item);
  }

  std::string bytes_;
  bool reading_ = false;
  std::size_t at_ = 0;
};

}  // namespace

RecipeFile read_recipe(const Job& job, const fs::path& file, Use use,
                       const std::optional<fs::path>& run) {
  const ActivityScope activity("reading the recipe");
  Reading reading;
  Wire(job.world->on_root([&] {
    Reading found = read_files(job, file, use, run);
    Wire wire;
    wire.pass(found);
    return wire.bytes();
  })).pass(reading);

  RecipeFile result{resolve_recipe(reading.settings, reading.overrides), job, reading.out,
                    std::move(reading.notes)};
  // Each host may have been given a path of its own.
  if (job.data.empty()) result.job.data = reading.data;
  return result;
}

RecipeFile open_recipe(const Job& job, const fs::path& file, Use use,
                       const std::optional<fs::path>& run) {
  RecipeFile result = read_recipe(job, file, use, run);
  for (const std::string& note : result.notes) job.log->info("{}", note);
  return result;
}

config::Recipe load_recipe(comm::World& world, const fs::path& file,
                           const std::vector<std::string>& overrides) {
  return read_recipe({.world = &world, .overrides = overrides}, file, Use::trial).recipe;
}

}  // namespace lockstep::run
