#include "lockstep/run/evaluate.hpp"

#include <algorithm>

#include "lockstep/base/activity.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/weights.hpp"
#include "lockstep/run/recipe.hpp"
#include "lockstep/run/recipe_file.hpp"

#include "run/per_class.hpp"
#include "run/session.hpp"
#include "run/stopwatch.hpp"
#include "run/weights.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

/// The checkpoint that MODEL names, or none for a recipe.
std::optional<Checkpoint> read_model(const fs::path& model) {
  if (io::names_weights(model.string()) && !fs::is_directory(model)) {
    throw BadInput(
        "{0} holds weights but no recipe. Name the recipe or the peer's config as MODEL, with "
        "--set model.weights={0}.",
        model.string());
  }
  if (!fs::is_directory(model)) {
    return names_checkpoint(model) ? std::optional(Checkpoint::read(model)) : std::nullopt;
  }
  return Checkpoint::read(checkpoint_in(model));
}

void refuse_to_overwrite(const fs::path& out) {
  if (!fs::exists(out)) return;
  try {
    if (fs::is_regular_file(out) &&
        (fs::is_empty(out) || content_of(open_run_file(out)) == "evaluation"))
      return;
  } catch (const BadInput&) {  // NOLINT(bugprone-empty-catch)
    // Whatever it is, it is not ours to replace.
  }
  throw BadInput("--out {} exists, and is not the file of an earlier `eval`. Choose another name.",
                 out.string());
}

config::Recipe recipe_of_checkpoint(const Job& job, const std::string& yaml,
                                    const fs::path& model) {
  const std::string source = "the recipe in " + model.string();
  const config::Recipe trained = parse_recipe(yaml, source);
  // Evaluation sums nothing over the batch, so it need not depend on the rank count.
  std::vector<std::string> overrides = job.overrides;
  if (trained.text("lanes") == "ranks") overrides.insert(overrides.begin(), "lanes=auto");
  config::Recipe recipe = parse_recipe(yaml, source, overrides);
  if (recipe.text("model.weights") != trained.text("model.weights")) {
    throw BadInput("{} has its own weights. To evaluate others, name a recipe as MODEL.",
                   model.string());
  }
  return recipe;
}

RecipeFile recipe_with_weights(const Job& job, const fs::path& file) {
  RecipeFile opened = open_recipe(job, file, Use::evaluation);
  if (opened.recipe.text("model.weights") == kNoWeights) {
    throw BadInput(
        "{} names no weights to evaluate. Add --set model.weights=FILE, or name a run or a "
        "checkpoint.",
        file.string());
  }
  return opened;
}

/// But for identities, the labels that are scored index the class names, so these must be the ones
/// that the model knows.
Index trained_classes(const Checkpoint& checkpoint, const data::Dataset& dataset) {
  const std::vector<std::string>& known = checkpoint.circumstances.class_names;
  const std::vector<std::string>& given = dataset.class_names();
  if (dataset.kind() != "reid" && known != given) {
    const auto [ours, theirs] = std::ranges::mismatch(known, given);
    throw BadInput(
        "The model was trained on other classes than the data has: {} against {}, and class {} is "
        "'{}' against '{}'.",
        known.size(), given.size(), ours - known.begin(), ours == known.end() ? "" : *ours,
        theirs == given.end() ? "" : *theirs);
  }
  return std::ssize(known);
}

}  // namespace

void evaluate(const Job& given, const fs::path& model, const fs::path& given_out) {
  comm::World& world = *given.world;
  Checkpoint checkpoint;
  const std::string stored_recipe = world.on_root([&] {
    checkpoint = read_model(model).value_or(Checkpoint());
    return checkpoint.history.recipe;
  });
  const bool trained = !stored_recipe.empty();
  const RecipeFile file = trained
                              ? RecipeFile{recipe_of_checkpoint(given, stored_recipe, model), given}
                              : recipe_with_weights(given, model);
  const config::Recipe& recipe = file.recipe;
  const Job& job = file.job;
  if (job.data.empty()) throw BadInput("--data DIR is missing.");
  if (given_out.empty() && file.out.empty()) throw BadInput("--out FILE.h5 is missing.");
  const fs::path out = given_out.empty() ? file.out / "eval.h5" : given_out;
  do_on_root(world, [&] { refuse_to_overwrite(out); });
  const Hardware hardware = choose_hardware(job, recipe);
  const data::Dataset dataset = open_dataset(job, recipe);
  const Index classes = std::stoll(world.on_root([&] {
    return std::to_string(trained ? trained_classes(checkpoint, dataset)
                                  : std::ssize(dataset.class_names()));
  }));
  const auto task = tasks::make_task(recipe, {classes, &dataset});
  task->check_evaluation();

  const auto trainer = make_trainer(job, recipe, *task, hardware, Purpose::evaluation);
  if (trained) {
    std::erase_if(checkpoint.state,
                  [](const auto& entry) { return !entry.first.starts_with("model/"); });
    broadcast(world, checkpoint.state);
    trainer->restore(std::move(checkpoint.state));
  } else {
    load_weights(job, recipe.text("model.weights"), *trainer);
  }

  const Phase phase("evaluating");
  const Stopwatch watch;
  const Evaluation evaluation = trainer->evaluate();
  JobRecord record = describe_job(job, hardware, dataset);
  record.status = Status::done;
  record.timing = gather_timing(world, {{"eval", watch.seconds()}});
  do_on_root(world, [&] {
    History history{.step = checkpoint.history.step,
                    .exact = checkpoint.history.exact && hardware.exact,
                    .fingerprint = fingerprint(trainer->state()),
                    .recipe = recipe.yaml()};
    history.eval.append(history.step, evaluation.metrics);
    history.per_class = evaluation.details.per_class;
    log_per_class(*job.log, history.per_class, dataset.class_names());
    job.log->info("step {}  {}  fingerprint {}", history.step, to_string(evaluation.metrics),
                  history.fingerprint);
    for (const auto& [name, text] : evaluation.details.files) {
      const fs::path beside = fs::path(out).replace_extension(name);
      io::write_file(beside, text);
      job.log->info("Wrote {}.", beside.string());
    }
    encode_results("evaluation", history, record).save(out);
  });
}

}  // namespace lockstep::run
