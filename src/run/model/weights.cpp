#include "lockstep/run/model/weights.hpp"

#include <algorithm>
#include <sstream>

#include <nlohmann/json.hpp>

#include "lockstep/base/hash.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/io/hub.hpp"
#include "lockstep/io/safetensors.hpp"
#include "lockstep/io/text.hpp"
#include "lockstep/io/weights.hpp"
#include "lockstep/run/data/image_bits.hpp"
#include "lockstep/run/job/process.hpp"
#include "lockstep/run/model/class_rows.hpp"
#include "lockstep/run/model/structure.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/store/file_kinds.hpp"

#include "run/model/published_classes.hpp"
#include "run/model/run_model.hpp"
#include "run/recipe/published_config.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

template <class T>
void broadcast_value(comm::World& world, T& value) {
  world.broadcast(std::as_writable_bytes(std::span(&value, 1)));
}

template <class T>
void broadcast_vector(comm::World& world, std::vector<T>& values) {
  std::size_t size = values.size();
  broadcast_value(world, size);
  values.resize(size);
  world.broadcast(std::as_writable_bytes(std::span(values)));
}

void broadcast_texts(comm::World& world, std::vector<std::string>& texts) {
  std::size_t size = texts.size();
  broadcast_value(world, size);
  texts.resize(size);
  for (std::string& text : texts) text = world.broadcast(std::move(text));
}

void broadcast_facts(comm::World& world, std::optional<store::Facts>& facts) {
  if (!world.any(facts.has_value())) return;
  std::vector<std::string> texts;
  for (const auto& [name, value] : facts.value_or(store::Facts()))
    texts.insert(texts.end(), {name, value});
  broadcast_texts(world, texts);
  store::Facts& shared = facts.emplace();
  for (std::size_t i = 0; i < texts.size(); i += 2) shared[texts[i]] = texts[i + 1];
}

fs::path weights_file(const std::string& source, Log& log) {
  io::HubOptions hub = io::HubOptions::from_environment();
  hub.progress = [&](std::uint64_t done, std::uint64_t total) {
    throw_if_stop_requested();
    const double fraction = total == 0 ? 0 : static_cast<double>(done) / static_cast<double>(total);
    log.progress(fraction, fmt::format("downloading {}: {} MiB", source, done >> 20U));
  };
  hub.pausing = [&](const std::string& sentence) {
    throw_if_stop_requested();
    if (!sentence.empty()) log.info("{}", sentence);
  };
  return io::find_weights(source, hub);
}

/// Empty for a file in another format.
store::Facts metadata_of(const fs::path& file) {
  try {
    return io::read_safetensors_metadata(file);
  } catch (const BadInput&) {
    return {};
  }
}

/// As `export` writes them. Another program may use the same keys in its own way.
Classes classes_in(store::Facts metadata) {
  using Json = nlohmann::json;
  const auto items = [&](const char* key) {
    const Json list = Json::parse(metadata[key], nullptr, /*allow_exceptions=*/false);
    const bool flat = list.is_array() && std::ranges::all_of(list, &Json::is_primitive);
    return flat ? list : Json::array();
  };
  Classes classes;
  for (const Json& name : items("class_names")) {
    if (!name.is_string()) return {};
    classes.names.push_back(name.get<std::string>());
  }
  for (const Json& id : items("class_ids")) classes.ids.push_back(id.dump());
  if (classes.ids.size() != classes.names.size()) classes.ids.clear();
  return classes;
}

std::optional<store::Facts> structure_in(const store::Facts& metadata) {
  if (!metadata.contains("fingerprint") || !metadata.contains("peer")) return std::nullopt;
  store::Facts structure;
  for (const auto& [name, value] : metadata) {
    if (name.starts_with(kStructurePrefix)) structure[name.substr(kStructurePrefix.size())] = value;
  }
  return structure;
}

int image_bits_in(store::Facts metadata) {
  const auto before =
      nlohmann::json::parse(metadata["preprocess"], nullptr, /*allow_exceptions=*/false);
  return before.contains("bits") && before["bits"].is_number_integer() ? before["bits"].get<int>()
                                                                       : 0;
}

std::optional<double> threshold_in(store::Facts metadata) {
  const auto after =
      nlohmann::json::parse(metadata["postprocess"], nullptr, /*allow_exceptions=*/false);
  if (!after.contains(kThresholdSetting) || !after[kThresholdSetting].is_number()) return {};
  return after[kThresholdSetting].get<double>();
}

NamedTensors tensors_in(const fs::path& file) {
  try {
    return io::read_weights(file);
  } catch (const BadInput&) {
    store::refuse_other_kind(file, store::Wanted::weights);
    throw;
  }
}

Weights read_source(const std::string& source, Log& log) {
  const fs::path path = holds_checkpoint(source) ? fs::path(source) : weights_file(source, log);
  if (!fs::is_directory(path) && !names_checkpoint(path)) {
    const store::Facts metadata = metadata_of(path);
    return {.file = path,
            .tensors = tensors_in(path),
            .classes = classes_in(metadata),
            .structure = structure_in(metadata),
            .image_bits = image_bits_in(metadata),
            .threshold = threshold_in(metadata)};
  }
  store::Checkpoint checkpoint = read_model_file(path, log);
  const config::Recipe recipe =
      parse_recipe(checkpoint.history.recipe, "the recipe in " + path.string());
  Weights weights{.file = model_file(path),
                  .tensors = store::model_of(std::exchange(checkpoint.state, {})),
                  .classes = {checkpoint.environment.class_names, checkpoint.environment.class_ids},
                  .structure = structure_of(recipe),
                  .image_bits = recipe.has(kImageBitsKey) ? image_bits_of(recipe) : 0,
                  .threshold = checkpoint.threshold};
  weights.run = std::move(checkpoint);
  return weights;
}

}  // namespace

std::string Weights::hash() const {
  Hasher hasher;
  for (const auto& [name, tensor] : tensors) hasher.add(name).add(tensor);
  for (const std::string& name : classes.names) hasher.add(name);
  return hasher.hex();
}

std::string locate_weights(const std::string& value, const fs::path& base) {
  if (value == kNoWeights || value == "None" || value.empty()) return std::string(kNoWeights);
  if (io::is_url(value)) return value;
  const auto home = io::environment("HOME");
  const fs::path path =
      home && value.starts_with("~/") ? *home + value.substr(1) : (base / value).string();
  std::error_code ignored;
  if (io::is_hub_name(value) && !fs::exists(path, ignored)) return value;
  return fs::weakly_canonical(fs::absolute(path).parent_path(), ignored) / path.filename();
}

bool names_checkpoint(const fs::path& path) {
  const fs::path extension = path.extension();
  return extension == ".h5" || extension == ".H5" || extension == ".hdf5" || extension == ".HDF5";
}

void broadcast(comm::World& world, NamedTensors& tensors) {
  std::size_t count = tensors.size();
  broadcast_value(world, count);
  auto next = tensors.begin();
  for (std::size_t i = 0; i < count; ++i) {
    Tensor& tensor = tensors[world.broadcast(world.is_root() ? (next++)->first : std::string())];
    broadcast_value(world, tensor.dtype);
    broadcast_vector(world, tensor.shape);
    broadcast_vector(world, tensor.bytes);
  }
}

void broadcast(comm::World& world, Classes& classes) {
  broadcast_texts(world, classes.names);
  broadcast_texts(world, classes.ids);
}

bool takes_weights(const config::Recipe& recipe, const std::string& key) {
  if (key == kTeacherKey) return recipe.has(key) && recipe.number("distill.weight") != 0;
  return recipe.text(key) != kNoWeights;
}

Weights read_weights(const config::Recipe& recipe, const std::string& key, Log& log) {
  Weights weights = read_source(recipe.text(key), log);
  // Any other list nearby may be another model's.
  const fs::path list = fs::path(weights.file).replace_extension(".names");
  const ClassNames& names = weights.classes.names;
  std::error_code ignored;
  if (names == numbered_classes(std::ssize(names)) && fs::exists(list, ignored)) {
    weights.classes = {read_class_list(list)};
    weights.class_list = list.string();
  } else if (names.empty()) {
    weights.classes = {published_classes(recipe.text(key), weights.tensors)};
  }
  return weights;
}

Weights share_weights(const Job& job, const config::Recipe& recipe, const std::string& key) {
  comm::World& world = *job.world;
  Weights weights;
  weights.file = world.on_root([&] {
    weights = read_weights(recipe, key, *job.log);
    return weights.file.string();
  });
  broadcast(world, weights.tensors);
  broadcast(world, weights.classes);
  weights.class_list = world.broadcast(weights.class_list);
  broadcast_facts(world, weights.structure);
  broadcast_value(world, weights.image_bits);
  broadcast_value(world, weights.threshold);
  return weights;
}

std::vector<std::string> read_class_list(const fs::path& file) {
  std::vector<std::string> names;
  std::istringstream lines(io::read_text(file));
  for (std::string line; std::getline(lines, line);) {
    if (const std::string_view name = trimmed(line); !name.empty()) names.emplace_back(name);
  }
  return names;
}

void cache_weights(const config::Recipe& recipe, Log& log) {
  if (!takes_weights(recipe, kWeightsKey)) {
    log.info("model.weights is none: the model needs no download.");
  }
  for (const char* key : {kWeightsKey, kTeacherKey}) {
    if (!takes_weights(recipe, key)) continue;
    // A file that cannot be read is better found now than in a job.
    const Weights weights = read_weights(recipe, key, log);
    log.info("{} {}: {} in {}", key, recipe.text(key),
             counted(std::ssize(weights.tensors), "tensor"), weights.file.string());
  }
  // Reading the recipe may have gone on without the config.
  const io::HubOptions hub = io::HubOptions::from_environment();
  const std::string& source = recipe.text(kWeightsKey);
  if (!hub.offline && io::has_cached_weights(source, hub) && read_published_config(source, hub)) {
    log.info("The config of {} is cached too.", source);
  }
}

}  // namespace lockstep::run
