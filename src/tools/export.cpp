#include "lockstep/tools/export.hpp"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <map>

#include "lockstep/io/files.hpp"
#include "lockstep/tasks/darknet.hpp"

#include "run/model.hpp"

namespace lockstep::tools {
namespace {

namespace fs = std::filesystem;
namespace darknet = tasks::darknet;

/// Contents by path.
using Files = std::map<fs::path, std::string>;

/// With its tensors and class names in `checkpoint`, even if `path` is a recipe.
run::NamedModel read_darknet(const run::Job& job, const fs::path& path) {
  run::NamedModel model = run::read_model(job, path);
  const config::Recipe& recipe = model.file.recipe;
  if (!darknet::describes_network(recipe)) {
    throw BadInput("A .weights file holds a Darknet network, and this is a {} model on {}.",
                   recipe.text("task"), recipe.text("model.backbone"));
  }
  if (!model.trained) {
    const run::LoadedModel loaded(model);
    model.checkpoint.state = loaded.trainer->state();
    model.checkpoint.circumstances.class_names = loaded.dataset.class_names();
  }
  return model;
}

Files darknet_files(const run::NamedModel& model, const fs::path& out, run::Log& log) {
  const config::Recipe& recipe = model.file.recipe;
  if (recipe.numbers("image.mean") != std::vector<double>(3, 0) ||
      recipe.numbers("image.std") != std::vector<double>(3, 1)) {
    log.warn("A cfg cannot say image.mean and image.std: whoever runs it must apply them.");
  }
  const run::Checkpoint& checkpoint = model.checkpoint;
  const std::vector<std::string>& classes = checkpoint.circumstances.class_names;
  const darknet::Network network = darknet::network_of(recipe, std::ssize(classes));
  std::string names;
  for (std::string name : classes) {
    std::ranges::replace_if(name, [](char c) { return c == '\n' || c == '\r'; }, ' ');
    names += name + '\n';
  }
  return {{out, darknet::weights_bytes(network, run::model_of(checkpoint.state),
                                       checkpoint.history.step * recipe.integer("batch"))},
          {fs::path(out).replace_extension(".cfg"), darknet::cfg_text(network, recipe)},
          {fs::path(out).replace_extension(".names"), names}};
}

bool would_be_lost(const fs::path& path, const std::string& contents) {
  if (!fs::exists(path)) return false;
  std::ifstream file(path, std::ios::binary);
  return !fs::is_regular_file(path) ||
         !std::equal(std::istreambuf_iterator<char>(file), {}, contents.begin(), contents.end());
}

/// Whether the model is being read from `path`.
bool is_source(const fs::path& path, const fs::path& given, const run::NamedModel& model) {
  std::error_code missing;
  return !model.trained && (fs::equivalent(path, given, missing) ||
                            fs::equivalent(path, model.file.recipe.text("model.weights"), missing));
}

}  // namespace

void export_model(const run::Job& job, const fs::path& model, const fs::path& out, bool overwrite) {
  if (out.extension() != ".weights") {
    throw BadInput("--out {} must end in .weights, for a Darknet network.", out.string());
  }
  const run::NamedModel named = read_darknet(job, model);
  run::do_on_root(*job.world, [&] {
    const Files files = darknet_files(named, out, *job.log);
    for (const auto& [path, contents] : files) {
      if (is_source(path, model, named)) {
        throw BadInput("{} is what is being exported. Choose another --out.", path.string());
      }
      if (!overwrite && would_be_lost(path, contents)) {
        throw BadInput("{} exists, with other contents. Choose another --out, or add --force.",
                       path.string());
      }
    }
    if (out.has_parent_path()) fs::create_directories(out.parent_path());
    for (const auto& [path, contents] : files) {
      io::write_file(path, contents);
      job.log->info("Wrote {}.", path.string());
    }
  });
}

}  // namespace lockstep::tools
