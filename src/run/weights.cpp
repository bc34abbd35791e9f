#include "run/weights.hpp"

#include "lockstep/config/recipe.hpp"
#include "lockstep/io/hub.hpp"
#include "lockstep/io/weights.hpp"
#include "lockstep/run/checkpoint.hpp"
#include "lockstep/run/process.hpp"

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

NamedTensors read_file(const fs::path& file) {
  return names_checkpoint(file) ? model_of(Checkpoint::read(file).state) : io::read_weights(file);
}

bool has_teacher(const config::Recipe& recipe) {
  return recipe.has("distill.teacher") && recipe.number("distill.weight") != 0;
}

fs::path fetch_teacher(const config::Recipe& recipe, Log& log) {
  const std::string& source = recipe.text("distill.teacher");
  return weights_file(fs::is_directory(source) ? checkpoint_in(source).string() : source, log);
}

}  // namespace

fs::path weights_file(const std::string& source, Log& log) {
  io::HubOptions hub = io::HubOptions::from_environment();
  hub.progress = [&](std::uint64_t done, std::uint64_t total) {
    throw_if_stop_requested();
    const double fraction = total == 0 ? 0 : static_cast<double>(done) / static_cast<double>(total);
    log.progress(fraction, fmt::format("downloading {}: {} MiB", source, done >> 20U));
  };
  return io::find_weights(source, hub);
}

NamedTensors read_weights(const std::string& source, Log& log) {
  return read_file(weights_file(source, log));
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

void load_weights(const Job& job, const std::string& source, Trainer& trainer, bool whole) {
  NamedTensors weights;
  do_on_root(*job.world, [&] { weights = read_weights(source, *job.log); });
  broadcast(*job.world, weights);
  try {
    job.log->info("Weights from {}: {}", source, trainer.load_weights(std::move(weights), whole));
  } catch (const BadInput& error) {
    throw BadInput("model.weights {}: {}", source, error.what());
  }
}

void load_teacher(const Job& job, const config::Recipe& recipe, Trainer& trainer) {
  constexpr std::string_view kTeacher = "optimizer/teacher.";
  if (!has_teacher(recipe)) return;
  const std::string& source = recipe.text("distill.teacher");
  NamedTensors teacher;
  do_on_root(*job.world, [&] { teacher = read_file(fetch_teacher(recipe, *job.log)); });
  broadcast(*job.world, teacher);
  NamedTensors state = trainer.state();
  for (auto& [path, tensor] : state) {
    if (!path.starts_with(kTeacher)) continue;
    const auto found = teacher.find(path.substr(kTeacher.size()));
    if (found == teacher.end() || found->second.shape != tensor.shape) {
      throw BadInput("distill.teacher {} is not the network of distill.layers: it has no {} of {}.",
                     source, path.substr(kTeacher.size()), lockstep::to_string(tensor.shape));
    }
    tensor = std::move(found->second);
  }
  trainer.restore(std::move(state));
  job.log->info("Distilling from {}.", source);
}

void cache_weights(const config::Recipe& recipe, Log& log) {
  // A file that cannot be read is better found now than in a job.
  const auto check = [&](const std::string& key, const fs::path& file) {
    log.info("{} {}: {} in {}", key, recipe.text(key),
             counted(std::ssize(read_file(file)), "tensor"), file.string());
  };
  const std::string& source = recipe.text("model.weights");
  if (source == kNoWeights) {
    log.info("model.weights is none: the model needs no download.");
  } else {
    check("model.weights", weights_file(source, log));
  }
  if (has_teacher(recipe)) check("distill.teacher", fetch_teacher(recipe, log));
}

}  // namespace lockstep::run
