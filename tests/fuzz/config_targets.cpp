// Our recipes, the peers' configs, and the languages that they are written in.

#include "lockstep/base/error.hpp"
#include "lockstep/config/document.hpp"
#include "lockstep/importers/importer.hpp"
#include "lockstep/io/text.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/tasks/darknet.hpp"

#include "fuzz/target.hpp"
#include "support/darknet_cfg.hpp"

namespace lockstep::fuzz {
namespace {

namespace darknet = tasks::darknet;

std::string described(const config::Node& node) {
  std::string words = fmt::format("{} {} {}(", node.key, node.tag, node.text);
  for (const config::Node& part : node.children) words += described(part);
  return words + ')';
}

std::string described(const darknet::Network& network) {
  std::string words;
  for (const Shape& shape : darknet::shapes(network, 64, 96)) words += to_string(shape);
  for (const Index mode : {0, 1, 2}) words += to_string(darknet::penalised_layers(network, mode));
  return words + to_string(darknet::strides(network));
}

std::string read_cfg(const Input& input) {
  const darknet::Network network = darknet::parse_cfg(io::read_text(input.file), "cfg");
  return described(network) + described(darknet::with_classes(network, 3));
}

std::string read_yaml(const Input& input) {
  return described(config::parse_document(io::read_text(input.file), "yaml"));
}

std::string read_literal(const Input& input) {
  const std::string code = io::read_text(input.file);
  std::size_t position = code.find_first_not_of('\n');
  if (position == std::string::npos) return {};
  // As `--set` reads it, too.
  config::parse_literal(code.substr(position, code.size() - position - 1), "--set");
  return described(config::read_literal(code, position, "python"));
}

config::Recipe recipe_in(importers::ConfigFile file) {
  const importers::Importer* importer = importers::identify(file);
  if (importer == nullptr) return run::parse_recipe(file.text, "recipe", {});
  return run::resolve_recipe(importer->translate(file, {}).settings,
                             {config::parse_override("task=" + importer->task)});
}

/// A run stores this text, and reads it again to resume.
std::string read_recipe(const Input& input) {
  const config::Recipe recipe = recipe_in({.path = input.file});
  const std::string yaml = recipe.yaml();
  try {
    if (run::parse_recipe(yaml, "stored", {}).yaml() != yaml) throw BadInput("it has changed");
  } catch (const BadInput& error) {
    throw Failure("a stored recipe cannot be read back: {}", error.what());
  }
  return darknet::describes_network(recipe) ? yaml + described(darknet::network_of(recipe, 2))
                                            : yaml;
}

Target recipe_target(const std::string& name, const std::string& file, const std::string& sources) {
  return {.name = name, .file = file, .read = read_recipe, .sources = sources, .names_paths = true};
}

}  // namespace

std::vector<Target> config_targets() {
  return {
      {"darknet_layers", "a.cfg", read_cfg, "tasks/detect/darknet/{sections,layers,network}.cpp"},
      {"yaml", "a.yml", read_yaml, "config/{document_yaml,settings}.cpp"},
      {"python_literal", "a.py", read_literal, "config/literal.cpp"},
      recipe_target("recipe", "a.yaml", "{config/{recipe,settings,values},run/keys}.cpp"),
      recipe_target("darknet_config", "a.cfg", "tasks/detect/darknet/{importer,layers,recipe}.cpp"),
      recipe_target("fast_reid_config", "a.yml", "tasks/reid/import*.cpp"),
      recipe_target("paddledet_config", "a.yml", "tasks/detect/paddle/*.cpp"),
      recipe_target("paddleocr_config", "a.yml", "tasks/text/pytorchocr/{yaml,sections}.cpp"),
      recipe_target("pytorchocr_config", "a.py", "tasks/text/pytorchocr/{python*,sections}.cpp"),
  };
}

}  // namespace lockstep::fuzz
