#include "lockstep/run/model/loading.hpp"

#include <algorithm>

#include "lockstep/graph/unused.hpp"
#include "lockstep/nn/teacher.hpp"
#include "lockstep/run/model/structure.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/tasks/distillation.hpp"

namespace lockstep::run {
namespace {

bool is_numbered(const ClassNames& names) {
  return names == numbered_classes(std::ssize(names));
}

/// Whether the classes of the weights' head have names, and not just those `wanted` in their order.
bool needs_arranging(const config::Recipe& recipe, const Weights& weights,
                     const ClassNames& wanted) {
  const ClassNames& known = weights.classes.names;
  if (known == wanted || !matches_by_name(weights, wanted)) return false;
  const Index count = ClassRows(recipe).count_in(weights.tensors);
  if (count > 0 && count != std::ssize(known) && !weights.class_list.empty()) {
    throw BadInput("{} names {} classes, and the weights have {}. List each class on a line",
                   weights.class_list, known.size(), count);
  }
  return count == std::ssize(known);
}

/// Returns what to tell the user.
std::string arrange_head(const config::Recipe& recipe, NamedTensors& tensors,
                         const ClassNames& known, const ClassNames& wanted, Trainer& trainer) {
  const ClassRows rows(recipe);
  // Two datasets give the same numbers to different people. One that has only grown or shrunk
  // does not.
  if (rows.layout().identities && !new_classes(known, wanted).empty() &&
      !new_classes(wanted, known).empty()) {
    rows.arrange(tensors, ClassNames(known.size()), wanted, trainer.state());
    return "The classifier is reset: it was for other identities.";
  }
  rows.arrange(tensors, known, wanted, trainer.state());
  const ClassNames added = new_classes(known, wanted);
  // An identity's name may be a person's.
  const bool named = !added.empty() && !rows.layout().identities;
  return fmt::format("Classes are matched by name: {} of the {} keep their weights.{}",
                     wanted.size() - added.size(), wanted.size(),
                     !named ? "" : fmt::format(" New: {}.", some_classes(added)));
}

config::Recipe recipe_of_teacher(const config::Recipe& recipe) {
  if (recipe.has(tasks::kTeacherSettingsKey)) return tasks::listed_teacher(recipe);
  config::Settings changes{
      {"model.layers", {.items = recipe.texts("distill.layers"), .list = true}, "distill.layers"}};
  for (const char* change : {"model.backbone=darknet", "model.anchors=null", "distill.weight=0"}) {
    changes.push_back(config::parse_override(change));
  }
  return resolve_recipe(config::parse_yaml(recipe.yaml(), "the recipe"), changes);
}

/// The teacher's tensors under our names, with the classes `wanted` in their order.
NamedTensors tensors_of_teacher(const config::Recipe& recipe, Weights teacher,
                                const ClassNames& wanted) {
  const config::Recipe own = recipe_of_teacher(recipe);
  const bool arranges = teacher.classes.names != wanted && matches_by_name(teacher, wanted);
  if (recipe.has(tasks::kTeacherSettingsKey)) {
    tasks::Pretrained mapped =
        tasks::make_task(own, {std::ssize(wanted)})->map_weights(std::move(teacher.tensors));
    require_structure(own, teacher.structure.value_or(mapped.structure), false, false);
    teacher.tensors = std::move(mapped.tensors);
  }
  if (arranges) ClassRows(own).arrange(teacher.tensors, teacher.classes.names, wanted);
  return std::move(teacher.tensors);
}

}  // namespace

bool matches_by_name(const Weights& weights, const ClassNames& wanted) {
  const ClassNames& known = weights.classes.names;
  return new_classes(known, wanted) != wanted || !(is_numbered(known) || is_numbered(wanted));
}

void require_names_to_score(const Weights& weights, const ClassNames& wanted) {
  const ClassNames& known = weights.classes.names;
  if (wanted.empty() || is_numbered(known) || matches_by_name(weights, wanted)) return;
  throw BadInput(
      "The model's classes are {}{}, and the data's have only numbers, which may be in another "
      "order. Name the data's classes: rename its class folders or categories or, for YOLO labels, "
      "list the names by their numbers in a classes.txt in the dataset's folder.",
      some_classes(known), weights.class_list.empty() ? "" : " in " + weights.class_list);
}

void require_classes(const std::string& owner, const ClassNames& known, const ClassNames& wanted) {
  const ClassNames unknown = new_classes(known, wanted);
  if (unknown.empty()) return;
  throw BadInput(
      "{} was trained on other classes than the data has: it knows {}, but not {}. If only the "
      "names differ, make them agree. To learn new classes, train a new run with it as "
      "model.weights.",
      owner, some_classes(known), some_classes(unknown));
}

void require_classes(const config::Recipe& recipe, const std::string& key, const Weights& weights,
                     const ClassNames& wanted) {
  if (!matches_by_name(weights, wanted)) return;
  const std::string& list = weights.class_list;
  require_classes(
      fmt::format("{} {}{}", key, recipe.text(key), list.empty() ? "" : ", going by " + list + ","),
      weights.classes.names, wanted);
}

void load_weights(const config::Recipe& recipe, Weights weights, const ClassNames& wanted,
                  Loading loading, Trainer& trainer, Log& log) {
  const std::string& source = recipe.text(kWeightsKey);
  try {
    const bool arranges =
        loading != Loading::for_features && needs_arranging(recipe, weights, wanted);
    const ClassNames& known = arranges ? weights.classes.names : wanted;
    tasks::Pretrained pretrained =
        tasks::make_task(recipe, {std::ssize(known)})->map_weights(std::move(weights.tensors));
    std::ranges::move(require_structure(recipe, weights.structure.value_or(pretrained.structure),
                                        loading == Loading::to_train, pretrained.only_backbone),
                      std::back_inserter(pretrained.notes));
    if (arranges) {
      pretrained.notes.push_back(arrange_head(recipe, pretrained.tensors, known, wanted, trainer));
    }
    log.info("Weights from {}: {}", source,
             trainer.load_weights(std::move(pretrained), loading == Loading::whole));
  } catch (const BadInput& error) {
    throw BadInput("model.weights {}: {}", source, error.what());
  }
}

void load_teacher(const config::Recipe& recipe, Weights teacher, const ClassNames& wanted,
                  Trainer& trainer, Log& log) {
  const std::string& source = recipe.text(kTeacherKey);
  // An identity's name may be a person's.
  if (const std::size_t unknown = new_classes(teacher.classes.names, wanted).size();
      unknown > 0 && matches_by_name(teacher, wanted) && ClassRows(recipe).layout().identities) {
    throw BadInput(
        "distill.teacher {} does not know {} of the data's {} identities. Train the teacher on "
        "this data first.",
        source, unknown, wanted.size());
  }
  require_classes(recipe, kTeacherKey, teacher, wanted);
  const auto refuse = [&](const std::string& reason) {
    const bool listed = recipe.has(tasks::kTeacherSettingsKey);
    throw BadInput("distill.teacher {} is not the network of {}: {}.", source,
                   listed ? "distill.recipe or distill.settings" : "distill.layers", reason);
  };
  NamedTensors tensors;
  try {
    tensors = tensors_of_teacher(recipe, std::move(teacher), wanted);
  } catch (const BadInput& error) {
    refuse(fmt::format("{} (in the teacher's recipe)", error.what()));
  }
  const std::string module = fmt::format("optimizer/{}", nn::kTeacherModule);
  const std::string mean = fmt::format("optimizer/{}", nn::kMeanTeacherModule);
  NamedTensors state = trainer.state();
  for (auto& [path, tensor] : state) {
    if (!path.starts_with(module) || path.starts_with(mean)) continue;
    const std::string name = path.substr(module.size());
    const auto found = tensors.extract(name);
    if (found.empty() || found.mapped().shape != tensor.shape) {
      refuse(fmt::format("it has no {} of {}", name, lockstep::to_string(tensor.shape)));
    }
    tensor = std::move(found.mapped());
  }
  const std::set<std::string> unused = unused_names(trainer.variables());
  std::erase_if(tensors, [&](const auto& entry) {
    return unused.contains(std::string(nn::kTeacherModule) + entry.first);
  });
  if (!tensors.empty()) refuse("there is no place for its " + tensors.begin()->first);
  trainer.restore(std::move(state));
  log.info("Distilling from {}.", source);
}

}  // namespace lockstep::run
