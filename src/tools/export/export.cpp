#include "lockstep/tools/export.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/ranges.h>

#include "lockstep/graph/passes.hpp"
#include "lockstep/graph/unused.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/outputs.hpp"
#include "lockstep/io/safetensors.hpp"
#include "lockstep/run/data/image_bits.hpp"
#include "lockstep/run/model/exported_images.hpp"
#include "lockstep/run/model/model.hpp"
#include "lockstep/run/model/structure.hpp"
#include "lockstep/run/recipe/description.hpp"
#include "lockstep/tasks/darknet.hpp"

#include "tools/export/formats.hpp"

namespace lockstep::tools {
namespace {

namespace fs = std::filesystem;
using exporting::Files;
using exporting::Metadata;
using exporting::Model;

void check(const ExportOptions& options) {
  const fs::path ending = options.out.extension();
  if (ending != ".onnx" && ending != ".safetensors" && ending != ".weights") {
    throw BadInput("--out {} must end in .onnx, .safetensors or, for a Darknet network, .weights.",
                   options.out.string());
  }
  if (!options.triton.empty() && ending != ".onnx") {
    throw BadInput("--triton serves an ONNX model, so --out must end in .onnx.");
  }
}

/// Collective; the tensors are on rank 0. A checkpoint's are taken as they are, without a device.
Model take_model(run::NamedModel& named) {
  store::Checkpoint& checkpoint = named.checkpoint;
  run::Classes classes{checkpoint.environment.class_names, checkpoint.environment.class_ids};
  NamedTensors state = std::move(checkpoint.state);
  if (!named.trained) {
    const run::StandaloneModel loaded(named);
    classes = loaded.classes;
    state = loaded.trainer->state();
  }
  return {&named.file.recipe,      classes,
          store::model_of(state),  store::fingerprint(state),
          checkpoint.history.step, named.threshold()};
}

/// `--set` can make a recipe describe another model than its checkpoint holds.
void check_fit(const graph::Variables& variables, const NamedTensors& tensors) {
  std::map<std::string, Index> wanted;
  for (const graph::Variable& variable : variables.all()) {
    if (variable.role == graph::Role::optimizer) continue;
    if (!is_unused(variable)) {
      wanted[variable.name] = element_count(variable.shape);
    } else if (const auto idle = tensors.find(variable.name); idle != tensors.end()) {
      wanted[variable.name] = element_count(idle->second.shape);
    }
  }
  const auto [ours, theirs] =
      std::ranges::mismatch(wanted, tensors, [](const auto& size, const auto& tensor) {
        return size.first == tensor.first && size.second == element_count(tensor.second.shape);
      });
  if (ours == wanted.end() && theirs == tensors.end()) return;
  const bool missing =
      theirs == tensors.end() || (ours != wanted.end() && ours->first < theirs->first);
  throw BadInput("The recipe and the weights differ in {}. Leave the model's keys as they were.",
                 missing ? ours->first : theirs->first);
}

Files onnx_files(const exporting::Network& network, const Metadata& metadata,
                 const run::Classes& classes, const ExportOptions& options) {
  constexpr const char* kLabels = "labels.txt";
  Files files;
  files[options.out] = onnx_bytes(network, metadata);
  if (options.triton.empty()) return files;
  files[options.triton / "1" / "model.onnx"] = files[options.out];
  files[options.triton / "config.pbtxt"] = triton_config(network, metadata, kLabels);
  if (metadata.contains("class_names"))
    files[options.triton / kLabels] = exporting::class_list(classes);
  return files;
}

/// Unlike the network in ONNX, the peer's does not normalise its input.
Files safetensors_files(Model model, const store::TrainingImages& images,
                        const tasks::Exporter& exporter, const fs::path& out, run::Log& log) {
  Files files;
  std::optional<config::Recipe> fitted;
  if (exporter.peer == "timm") {
    const bool with_config = gets_timm_config(model, out, log);
    fitted = fit_to_timm(model, with_config, log);
    if (fitted) model.recipe = &*fitted;
    if (with_config) files[out.parent_path() / "config.json"] = timm_config(model);
  }
  if (exporter.files_beside && out.filename() == "model.safetensors") {
    for (auto& [name, text] : exporter.files_beside(model.classes.names)) {
      files[out.parent_path() / name] = std::move(text);
    }
  }
  Metadata metadata = describe(model, exporter);
  metadata[run::kDescriptionKey] = run::description_of(*model.recipe);
  metadata.merge(run::metadata_for(images));
  metadata["peer"] = exporter.peer;
  metadata["channels"] = exporter.blue_first ? "bgr" : "rgb";
  for (const std::string key : {"mean", "std"}) {
    metadata[key] = fmt::format("[{}]", fmt::join(model.recipe->numbers("image." + key), ","));
  }
  for (const auto& [key, value] : run::structure_of(*model.recipe)) {
    metadata[std::string(run::kStructurePrefix) + key] = value;
  }
  if (exporter.for_peer) model.tensors = exporter.for_peer(std::move(model.tensors));
  files[out] = io::safetensors_bytes(model.tensors, metadata);
  return files;
}

Files files_for(Model model, const store::TrainingImages& images, const ExportOptions& options,
                run::Log& log) {
  const auto task = tasks::make_task(*model.recipe, {std::ssize(model.classes.names)});
  graph::Variables variables;
  graph::Graph graph(variables, {1, 1}, graph::Phase::evaluation);
  for (const auto& [name, value] : task->build_predictions(graph)) graph.output(name, value);
  remove_unused(graph);
  check_fit(variables, model.tensors);
  if (options.out.extension() == ".weights") {
    if (const int bits = run::image_bits_of(*model.recipe); bits != io::kWideBits) {
      log.warn(
          "A cfg cannot say that the images have {0} bits. Give Darknet 8-bit ones, and Lockstep "
          "--set image.bits={0}.",
          bits);
    }
    if (model.threshold) {
      log.info("A cfg cannot hold the model's threshold. Give Darknet -thresh {}.",
               *model.threshold);
    }
    Files files = darknet_files(model, options.out, log);
    if (!images.checksums.empty() || !images.complete) {
      files.at(fs::path(options.out).replace_extension(".cfg")) += run::kTrainedRemark;
    }
    return files;
  }

  const auto exporter = task->exporter();
  if (!exporter)
    throw BadInput("A {} model cannot be exported: its task has no `exporter`.",
                   model.recipe->text("task"));
  if (options.out.extension() == ".safetensors") {
    return safetensors_files(std::move(model), images, *exporter, options.out, log);
  }
  const Metadata metadata = describe(model, *exporter);
  log.info("The input is RGB bytes, which the graph normalises. Resize images so: {}",
           metadata.at("preprocess"));
  return onnx_files(exporting::translate(graph, *exporter, std::move(model.tensors)), metadata,
                    model.classes, options);
}

/// Whether the model is being read from `path`.
bool is_source(const fs::path& path, const run::NamedModel& model) {
  std::error_code missing;
  return !model.trained && (fs::equivalent(path, model.path, missing) ||
                            fs::equivalent(path, model.file.recipe.text("model.weights"), missing));
}

void check_place(const fs::path& path) {
  if (fs::is_directory(path)) throw BadInput("{} is a folder. Choose another name.", path.string());
  for (fs::path above = path.parent_path(); above.has_filename(); above = above.parent_path()) {
    if (fs::exists(above) && !fs::is_directory(above)) {
      throw BadInput("{} is a file, and cannot hold {}.", above.string(), path.string());
    }
  }
}

void write(const Files& files, const run::NamedModel& model, bool overwrite) {
  std::map<fs::path, io::Outputs> folders;
  for (const auto& file : files) {
    const fs::path& path = file.first;
    check_place(path);
    if (is_source(path, model)) {
      throw BadInput("{} is what is being exported. Choose another --out.", path.string());
    }
    const fs::path folder = path.parent_path();
    folders.try_emplace(folder, folder, "has other contents. Choose another name, or add --force.");
    folders.at(folder).expect({path.filename()}, [&file, overwrite](const fs::path& found) {
      return io::same_job_if(overwrite || io::holds_exactly(found, file.second));
    });
  }
  for (const auto& [path, contents] : files) {
    io::write_file(folders.at(path.parent_path()).drafts() / path.filename(), contents);
  }
  for (auto& [folder, outputs] : folders) outputs.commit();
  for (const auto& [path, contents] : files) model.file.job.log->info("Wrote {}.", path.string());
}

}  // namespace

void export_model(const run::Job& job, const fs::path& model, const ExportOptions& options) {
  check(options);
  run::NamedModel named = run::read_model(job, model, run::Use::inference);
  const config::Recipe& recipe = named.file.recipe;
  if (options.out.extension() == ".weights" && !tasks::darknet::describes_network(recipe)) {
    throw BadInput(
        "A .weights file holds a Darknet network, and this is a {} model on {}. Export it as .onnx "
        "or .safetensors.",
        recipe.text("task"), recipe.spelling("model.backbone"));
  }
  Model taken = take_model(named);
  run::do_on_root(*job.world, [&] {
    const store::TrainingImages images =
        named.trained ? named.checkpoint.training_images : run::recorded_images(named.weights);
    write(files_for(std::move(taken), images, options, *job.log), named, options.overwrite);
  });
}

}  // namespace lockstep::tools
