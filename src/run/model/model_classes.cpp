#include "lockstep/run/model/model_classes.hpp"

#include <optional>

#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/data/shards/folders.hpp"
#include "lockstep/run/model/class_rows.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

/// As Darknet's models are handed out: with one list for all the weights in a folder.
std::optional<fs::path> sole_list_beside(const fs::path& weights, Index count) {
  std::vector<std::string> lists = data::names_in(weights.parent_path());
  std::erase_if(lists, [](const std::string& name) {
    return !name.ends_with(".names") || data::is_litter(name);
  });
  if (lists.size() != 1) return std::nullopt;
  const fs::path list = weights.parent_path() / lists.front();
  return std::ssize(read_class_list(list)) == count ? std::optional(list) : std::nullopt;
}

std::optional<fs::path> list_named(const config::Recipe& recipe) {
  if (!recipe.has("data.class_list")) return std::nullopt;
  const std::string& list = recipe.text("data.class_list");
  if (std::error_code ignored; fs::exists(list, ignored)) return list;
  throw BadInput(
      "{}: data.class_list is {}, which does not exist. Name the file by its path from here, or "
      "give --data, or do without it: --set data.class_list=null",
      recipe.origin("data.class_list"), list);
}

std::optional<fs::path> list_beside(const Weights& weights, fs::path recipe, Index count) {
  if (!weights.class_list.empty()) return weights.class_list;
  if (std::error_code ignored; fs::exists(recipe.replace_extension(".names"), ignored)) {
    return recipe;
  }
  return sole_list_beside(weights.file, count);
}

}  // namespace

Classes classes_of_weights(const RecipeFile& file, const fs::path& path, const Weights& weights) {
  const config::Recipe& recipe = file.recipe;
  const std::string& task = recipe.text("task");
  const ClassRows rows(recipe);
  if (rows.classifier().empty()) return {{task}};

  Log& log = *file.job.log;
  const std::string& source = recipe.text(kWeightsKey);
  Index count = 0;
  try {
    count = rows.count_in(weights.tensors);
  } catch (const BadInput& error) {
    throw BadInput("model.weights {}: {}", source, error.what());
  }
  // Features need no classifier, nor names for the identities that it knew.
  if (rows.layout().identities) {
    return {numbered_classes(count > 0 ? count : tasks::typical_classes(task))};
  }
  if (count == 0) {
    throw BadInput(
        "model.weights {} has no {}, so it is only a backbone, or of another model. Train from it "
        "first, and name the run.",
        source, rows.classifier());
  }
  std::optional<fs::path> list = list_named(recipe);
  const ClassNames& known = weights.classes.names;
  const bool recorded =
      weights.class_list.empty() && std::ssize(known) == count && known != numbered_classes(count);
  if (!list && recorded) return weights.classes;
  if (!list) list = list_beside(weights, path, count);
  if (list) {
    Classes classes{read_class_list(*list)};
    if (std::ssize(classes.names) != count) {
      throw BadInput("{} names {} classes, and the weights have {}. List each class on a line.",
                     list->string(), classes.names.size(), count);
    }
    log.info("Class names from {}.", list->string());
    return classes;
  }
  log.info("Nothing names the {} classes, so they are numbered. Give --data, or list them in {}.",
           count, fs::path(path).replace_extension(".names").string());
  return {numbered_classes(count)};
}

}  // namespace lockstep::run
