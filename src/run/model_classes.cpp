#include "run/model_classes.hpp"

#include <optional>
#include <sstream>

#include "lockstep/io/text.hpp"
#include "lockstep/tasks/darknet.hpp"
#include "lockstep/tasks/training_graph.hpp"

#include "data/folders.hpp"
#include "data/layouts/listing.hpp"
#include "run/weights.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

/// A tensor that has `first` rows for one class, and `step` more for each further one.
struct Classifier {
  std::string name;
  Index first = 0;
  Index step = 0;
};

std::optional<Classifier> classifier_of(const config::Recipe& recipe) {
  graph::Variables one;
  graph::Variables two;
  tasks::prediction_graph(*tasks::make_task(recipe, {1}), one);
  tasks::prediction_graph(*tasks::make_task(recipe, {2}), two);
  for (std::size_t i = 0; i < one.all().size(); ++i) {
    const Shape& shape = one.all()[i].shape;
    const Shape& wider = two.all().at(i).shape;
    if (shape != wider) return Classifier{one.all()[i].name, shape[0], wider[0] - shape[0]};
  }
  return std::nullopt;
}

/// Also with the prefix that a wrapper gave it. 0 if it is not there.
Index rows_of(const NamedTensors& tensors, const std::string& name) {
  for (const auto& [given, tensor] : tensors) {
    const bool named = given == name || given.ends_with("." + name);
    if (named && !tensor.shape.empty()) return tensor.shape[0];
  }
  return 0;
}

/// 0 if the weights have no head.
Index count_classes(const config::Recipe& recipe, const Classifier& classifier,
                    NamedTensors weights) {
  namespace darknet = tasks::darknet;
  if (weights.contains("darknet") && darknet::describes_network(recipe)) {
    weights =
        darknet::split_weights(darknet::network_of(recipe, 1), weights.at("darknet").as<float>())
            .tensors;
  }
  Index rows = rows_of(weights, classifier.name);
  if (rows == 0) {
    rows =
        rows_of(tasks::make_task(recipe, {1})->adopt(std::move(weights)).tensors, classifier.name);
  }
  return rows < classifier.first ? 0 : 1 + (rows - classifier.first) / classifier.step;
}

std::vector<std::string> read_names(const fs::path& file) {
  std::vector<std::string> names;
  std::istringstream lines(io::read_text(file));
  for (std::string line; std::getline(lines, line);) {
    if (const std::string_view name = data::trimmed(line); !name.empty()) names.emplace_back(name);
  }
  return names;
}

/// As Darknet's models are handed out: with one list for all the weights in a folder.
std::optional<fs::path> sole_list_beside(const fs::path& weights, Index count) {
  std::vector<std::string> lists = data::names_in(weights.parent_path());
  std::erase_if(lists, [](const std::string& name) {
    return !name.ends_with(".names") || data::is_litter(name);
  });
  if (lists.size() != 1) return std::nullopt;
  const fs::path list = weights.parent_path() / lists.front();
  return std::ssize(read_names(list)) == count ? std::optional(list) : std::nullopt;
}

std::optional<fs::path> names_file(const config::Recipe& recipe, const fs::path& path, Index count,
                                   Log& log) {
  std::error_code ignored;
  if (recipe.has("data.class_list")) {
    const std::string& list = recipe.text("data.class_list");
    if (fs::exists(list, ignored)) return list;
    log.warn("{}: data.class_list is {}, which does not exist.", recipe.origin("data.class_list"),
             list);
  }
  const fs::path weights = recipe.text("model.weights");
  for (fs::path beside : {weights, path}) {
    if (fs::exists(beside.replace_extension(".names"), ignored)) return beside;
  }
  return sole_list_beside(weights, count);
}

Classes numbered(Index count) {
  Classes classes;
  for (Index label = 0; label < count; ++label) classes.names.push_back(std::to_string(label));
  return classes;
}

}  // namespace

Classes classes_of_weights(const RecipeFile& file, const fs::path& path) {
  const config::Recipe& recipe = file.recipe;
  const std::string& task = recipe.text("task");
  const std::optional<Classifier> classifier = classifier_of(recipe);
  if (!classifier) return {{task}};

  Log& log = *file.job.log;
  const std::string& source = recipe.text("model.weights");
  NamedTensors weights = read_weights(source, log);
  Index count = 0;
  try {
    count = count_classes(recipe, *classifier, std::move(weights));
  } catch (const BadInput& error) {
    throw BadInput("model.weights {}: {}", source, error.what());
  }
  // Features need no classifier, nor names for the identities that it knew.
  if (task == "reid") return numbered(count > 0 ? count : tasks::typical_classes(task));
  if (count == 0) {
    throw BadInput(
        "model.weights {} has no {}, so it is only a backbone, or of another model. Train from it "
        "first, and name the run.",
        source, classifier->name);
  }
  if (const std::optional<fs::path> list = names_file(recipe, path, count, log)) {
    Classes classes{read_names(*list)};
    if (std::ssize(classes.names) != count) {
      throw BadInput("{} names {} classes, and the weights have {}. List each class on a line.",
                     list->string(), classes.names.size(), count);
    }
    log.info("Class names from {}.", list->string());
    return classes;
  }
  log.info("Nothing names the {} classes, so they are numbered. Give --data, or list them in {}.",
           count, fs::path(path).replace_extension(".names").string());
  return numbered(count);
}

}  // namespace lockstep::run
