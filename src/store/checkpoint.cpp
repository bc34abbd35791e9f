#include "lockstep/store/checkpoint.hpp"

#include <algorithm>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"

#include "store/error_analysis.hpp"

namespace lockstep::store {
namespace {

constexpr std::string_view kModelPrefix = "model/";

bool is_finite(const Tensor& tensor) {
  const auto finite = [](auto value) { return std::isfinite(value); };
  if (tensor.dtype == DType::f32) return std::ranges::all_of(tensor.as<float>(), finite);
  if (tensor.dtype == DType::f64) return std::ranges::all_of(tensor.as<double>(), finite);
  return std::ranges::all_of(tensor.to_floats(), finite);
}

bool is_state(const std::string& dataset) {
  return dataset.starts_with(kModelPrefix) || dataset.starts_with("optimizer/");
}

}  // namespace

io::Hdf5Writer Checkpoint::encode() const {
  io::Hdf5Writer file;
  for (const auto& [name, tensor] : state) {
    if (!is_finite(tensor)) {
      throw Failure(
          "After step {}, {} is not finite, so it is not saved. Training diverged: try a "
          "lower optimizer.lr or a longer warm-up.",
          history.step, name);
    }
    file.write(name, tensor);
  }
  history.write(file, "checkpoint");
  file.write("class_names", environment.class_names);
  if (!environment.class_ids.empty()) file.write("class_ids", environment.class_ids);
  file.set_attribute("/", "dataset_hash", environment.dataset_hash);
  file.set_attribute("/", "scored_hash", environment.scored_hash);
  file.write("training_images", training_images.checksums);
  file.set_attribute("/", "training_images_complete", training_images.complete);
  write_facts(file, "platform", environment.platform);
  write_facts(file, "weights", environment.weights);
  if (best_score) file.set_attribute("/", "best_score", *best_score);
  file.set_attribute("/", "evaluations_since_best", evaluations_since_best);
  if (threshold) file.set_attribute("/", "threshold", *threshold);
  return file;
}

Checkpoint Checkpoint::read(const std::filesystem::path& path) {
  const io::Hdf5Reader file = open_run_file(path);
  if (content_of(file) != "checkpoint") {
    throw BadInput("{} holds results and no model. Name the run's folder, its {} or its {}.",
                   path.string(), kCheckpointFile, kBestFile);
  }
  Checkpoint checkpoint{.history = History::read(file)};
  Environment& environment = checkpoint.environment;
  environment.dataset_hash = file.attribute<std::string>("/", "dataset_hash");
  if (file.has_attribute("/", "scored_hash")) {
    environment.scored_hash = file.attribute<std::string>("/", "scored_hash");
  }
  environment.class_names = file.read_strings("class_names");
  if (file.contains("class_ids")) environment.class_ids = file.read_strings("class_ids");
  environment.platform = read_facts(file, "platform");
  environment.weights = read_facts(file, "weights");
  checkpoint.best_score = optional_number(file, "best_score");
  checkpoint.threshold = optional_number(file, "threshold");
  if (file.has_attribute("/", "evaluations_since_best")) {
    checkpoint.evaluations_since_best = file.attribute<Index>("/", "evaluations_since_best");
  }
  checkpoint.training_images.complete = false;
  if (file.contains("training_images")) {
    checkpoint.training_images = {file.read_array<std::uint64_t>("training_images"),
                                  file.attribute<bool>("/", "training_images_complete")};
  }
  for (const std::string& name : file.datasets()) {
    if (is_state(name)) checkpoint.state[name] = file.read(name);
  }
  return checkpoint;
}

std::filesystem::path checkpoint_in(const std::filesystem::path& folder) {
  if (std::filesystem::exists(folder / kCheckpointFile)) return folder / kCheckpointFile;
  if (std::filesystem::exists(folder / "model.safetensors")) {
    throw BadInput("{0} holds weights, and no run. Name a recipe, and add --set model.weights={0}",
                   folder.string());
  }
  throw BadInput("{} holds no {}: it is no run, or has yet to save.", folder.string(),
                 kCheckpointFile);
}

NamedTensors model_of(const NamedTensors& state) {
  NamedTensors model;
  for (const auto& [name, tensor] : state) {
    if (name.starts_with(kModelPrefix)) model[name.substr(kModelPrefix.size())] = tensor;
  }
  return model;
}

std::string fingerprint(const NamedTensors& state) {
  Hasher hasher;
  for (const auto& [name, tensor] : state) {
    if (name.starts_with(kModelPrefix)) hasher.add(name).add(tensor);
  }
  return hasher.hex();
}

Facts read_facts(const io::Hdf5Reader& file, const std::string& group) {
  Facts facts;
  for (const std::string& name : file.attribute_names(group)) {
    facts[name] = file.attribute<std::string>(group, name);
  }
  return facts;
}

void write_facts(io::Hdf5Writer& file, const std::string& group, const Facts& facts) {
  for (const auto& [name, value] : facts) file.set_attribute(group, name, value);
}

}  // namespace lockstep::store
