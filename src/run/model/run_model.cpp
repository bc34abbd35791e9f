#include "run/model/run_model.hpp"

#include <algorithm>

#include "lockstep/store/results.hpp"
#include "lockstep/store/status.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

/// "step 40  top1 0.9000  on val (36 images)", without figures unless that step was evaluated.
std::string step_and_score(const store::History& history) {
  const bool evaluated = history.eval.ends_at(history.step);
  return fmt::format("step {}{}", history.step,
                     evaluated ? "  " + to_string(history.eval.last_row(), history.scored) : "");
}

/// Whether the weights after `step` went on to give a loss like those of a run that learns.
bool trained_on_from(const store::Table& train, Index step) {
  constexpr double kMostGrowth = 2;
  const std::vector<double>& losses = train.columns.at("loss");
  const auto next = std::ranges::find(train.steps, step + 1);
  return next != train.steps.end() &&
         losses[next - train.steps.begin()] <= kMostGrowth * losses.front();
}

/// The failure of the run in `folder`, if it diverged and nothing vouches for its `step`.
std::string divergence_at(const fs::path& folder, Index step) {
  try {
    const io::Hdf5Reader run = store::open_run_file(folder / store::kResultsFile);
    auto failure = run.attribute<std::string>("/", "failure");
    const bool diverged = failure.find("not finite") != std::string::npos;
    return diverged && !trained_on_from(store::Table::read(run, "train"), step) ? failure : "";
  } catch (const BadInput&) {
    // A checkpoint may travel alone.
    return "";
  }
}

/// Weights can be finite, and so be saved, while all that they compute overflows.
void require_sound(const fs::path& file, const store::History& saved) {
  const bool of_run = file.filename().string().starts_with("checkpoint.");
  if (!of_run || saved.eval.ends_at(saved.step)) return;
  const std::string failure = divergence_at(file.parent_path(), saved.step);
  if (failure.empty()) return;
  throw BadInput(
      "{} is not sound: its run was diverging by step {}, and failed.\n  {}\nName an earlier "
      "checkpoint, or train again with a lower optimizer.lr.",
      file.string(), saved.step, failure);
}

}  // namespace

bool holds_checkpoint(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path / store::kBestFile, ignored) ||
         fs::exists(path / store::kCheckpointFile, ignored);
}

fs::path model_file(const fs::path& path) {
  if (!fs::is_directory(path)) return path;
  return fs::exists(path / store::kBestFile) ? path / store::kBestFile : store::checkpoint_in(path);
}

store::Checkpoint read_model_file(const fs::path& path, Log& log) {
  const fs::path file = model_file(path);
  store::Checkpoint checkpoint = store::Checkpoint::read(file);
  require_sound(file, checkpoint.history);
  if (file == path) return checkpoint;
  log.info("Taking the run's {}, {}: {}",
           file.filename() == store::kBestFile ? "best checkpoint"
                                               : "last checkpoint, as it has no best",
           file.string(), step_and_score(checkpoint.history));
  return checkpoint;
}

std::string describe_models(const fs::path& run, const store::History& last) {
  const std::optional<store::History> best = store::best_of(run, last);
  const std::string meant = fmt::format(", which {} means as a model", run.string());
  const std::string first = best ? fmt::format("Best: {}  in {}{}\n", step_and_score(*best),
                                               (run / store::kBestFile).string(), meant)
                                 : "";
  return fmt::format("{}Last: {}  in {}{}", first, step_and_score(last),
                     (run / store::kCheckpointFile).string(), best ? "" : meant);
}

}  // namespace lockstep::run
