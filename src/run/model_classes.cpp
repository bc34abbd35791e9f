#include "run/model_classes.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <sstream>

#include <nlohmann/json.hpp>

#include "lockstep/io/text.hpp"
#include "lockstep/run/checkpoint.hpp"
#include "lockstep/tasks/darknet.hpp"
#include "lockstep/tasks/training_graph.hpp"

#include "data/folders.hpp"
#include "data/layouts/listing.hpp"
#include "io/safetensors_metadata.hpp"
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

std::optional<fs::path> list_named(const config::Recipe& recipe, Log& log) {
  if (!recipe.has("data.class_list")) return std::nullopt;
  const std::string& list = recipe.text("data.class_list");
  if (std::error_code ignored; fs::exists(list, ignored)) return list;
  log.warn("{}: data.class_list is {}, which does not exist.", recipe.origin("data.class_list"),
           list);
  return std::nullopt;
}

std::optional<fs::path> list_named_after(fs::path file) {
  std::error_code ignored;
  file.replace_extension(".names");
  return fs::exists(file, ignored) ? std::optional(file) : std::nullopt;
}

std::optional<fs::path> list_beside(const fs::path& weights, const fs::path& path, Index count) {
  for (const fs::path& file : {weights, path}) {
    if (auto list = list_named_after(file)) return list;
  }
  return sole_list_beside(weights, count);
}

Classes numbered(Index count) {
  Classes classes;
  for (Index label = 0; label < count; ++label) classes.names.push_back(std::to_string(label));
  return classes;
}

/// As `export` writes them. Another program may use the same keys in its own way.
Classes classes_in_metadata(std::map<std::string, std::string> metadata) {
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

Classes classes_in(const fs::path& weights) {
  try {
    if (!names_checkpoint(weights)) {
      return classes_in_metadata(io::read_safetensors_metadata(weights));
    }
    const io::Hdf5Reader file = open_run_file(weights);
    Classes classes{file.read_strings("class_names")};
    if (file.contains("class_ids")) classes.ids = file.read_strings("class_ids");
    return classes;
  } catch (const BadInput&) {
    // It is in another format, or has a fault that reading its tensors will name.
    return {};
  }
}

/// Empty if the classes have only the numbers that stand in for names.
Classes if_named(const Classes& classes) {
  return classes.names == numbered(std::ssize(classes.names)).names ? Classes() : classes;
}

Classes recorded_classes(const std::string& source, Log& log) {
  return if_named(classes_in(weights_file(source, log)));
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
  std::optional<fs::path> list = list_named(recipe, log);
  if (Classes known = recorded_classes(source, log); !list && std::ssize(known.names) == count) {
    return known;
  }
  if (!list) list = list_beside(source, path, count);
  if (list) {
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

std::string misordered_classes(const config::Recipe& recipe, const std::vector<std::string>& names,
                               Log& log) {
  const std::string& source = recipe.text("model.weights");
  std::vector<std::string> known = recorded_classes(source, log).names;
  // Any other list nearby may be another model's, which is no ground to refuse this one.
  const std::optional<fs::path> list = known.empty() ? list_named_after(source) : std::nullopt;
  if (list) known = if_named({read_names(*list)}).names;
  if (known == names ||
      std::multiset(known.begin(), known.end()) != std::multiset(names.begin(), names.end())) {
    return "";
  }
  const auto [ours, theirs] = std::ranges::mismatch(known, names);
  return fmt::format(
      "model.weights {} has the data's classes in another order: class {} is '{}' against '{}'{}.",
      source, ours - known.begin(), *ours, *theirs, list ? ", going by " + list->string() : "");
}

}  // namespace lockstep::run
