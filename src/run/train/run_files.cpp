#include "run/train/run_files.hpp"

#include <algorithm>
#include <optional>

#include "lockstep/base/error.hpp"
#include "lockstep/base/secrets.hpp"
#include "lockstep/data/shards/folders.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/outputs.hpp"
#include "lockstep/report/events.hpp"
#include "lockstep/report/page.hpp"
#include "lockstep/store/file_kinds.hpp"
#include "lockstep/store/results.hpp"
#include "lockstep/store/status.hpp"

#include "run/model/run_model.hpp"
#include "run/perf/profiler.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;
using io::Origin;

/// Followed by the step at which the run gave up exactness.
constexpr const char* kExactFolder = "exact-step-";
/// Followed by the step of a best checkpoint that later scores cannot be compared with.
constexpr const char* kKeptBest = "best-step-";

/// None unless `file` is the sound results file of a run.
std::optional<store::History> recorded_training(const fs::path& file) {
  try {
    const io::Hdf5Reader results = store::open_run_file(file);
    if (store::content_of(results) == "training") return store::History::read(results);
  } catch (const BadInput&) {  // NOLINT(bugprone-empty-catch)
    // It is missing, damaged, or another program's.
  }
  return std::nullopt;
}

bool is_damaged(const fs::path& file) {
  try {
    const io::Hdf5Reader sound(file);
    return false;
  } catch (const BadInput&) {
    return io::has_checksum_header(file);
  }
}

std::set<std::string> best_files() {
  return {store::kBestFile, variant(store::kBestFile, "previous")};
}

std::set<std::string> checkpoint_files() {
  return {store::kCheckpointFile, variant(store::kCheckpointFile, "previous"),
          variant(store::kCheckpointFile, "damaged")};
}

bool names_kept_best(const std::string& name) {
  return name.starts_with(kKeptBest) && name.ends_with(".h5");
}

/// Whether `keep_exact_run` made it. Once a job has gone on in it, it is a run of its own.
bool is_kept_run(const fs::path& folder) {
  return folder.filename().string().starts_with(kExactFolder) && fs::is_directory(folder) &&
         std::ranges::all_of(data::names_in(folder), [](const std::string& name) {
           return name == store::kCheckpointFile || name == store::kBestFile ||
                  io::names_drafts(name);
         });
}

}  // namespace

fs::path variant(fs::path file, const std::string& word) {
  return file.replace_extension(word + ".h5");
}

void check_run_files(const fs::path& folder, const store::History* resumed) {
  constexpr const char* kRestart =
      "Choose another --out, or add --restart to move these files aside and start again.";
  const std::optional<store::History> recorded = recorded_training(folder / store::kResultsFile);
  // An attempt that never saved has no result to lose.
  if (resumed == nullptr && recorded && !recorded->fingerprint.empty()) {
    throw BadInput("{} holds the results of a run up to step {}, but no {} to go on from. {}",
                   folder.string(), recorded->step, store::kCheckpointFile, kRestart);
  }
  const bool is_run = resumed != nullptr || recorded;
  io::Outputs files(folder, resumed != nullptr
                                ? "is not this run's. Move it away, so that the run can go on."
                                : fmt::format("training would overwrite it. {}", kRestart));
  files.expect(best_files(),
               [&](const fs::path& /*file*/) { return io::same_job_if(resumed != nullptr); });
  files.expect({store::kResultsFile}, [&](const fs::path& file) {
    return io::same_job_if(recorded || (is_run && is_damaged(file)));
  });
  files.expect({report::kPicturesFile}, [&](const fs::path& file) {
    return io::same_job_if(is_run && io::has_checksum_header(file));
  });
  files.expect({report::kReportFile}, [&](const fs::path& file) {
    return io::same_job_if(is_run && report::is_page(file));
  });
  // The recipe and the detections bear no mark. In a run, `set_aside_edits` sees to them.
  files.expect({kRecipeFile, kDetectionsFile},
               [&](const fs::path& /*file*/) { return io::same_job_if(is_run); });
}

std::string set_aside_edits(const fs::path& folder, const store::History& start) {
  const store::History last = recorded_training(folder / store::kResultsFile).value_or(start);
  const auto kept_unless = [](bool own) { return own ? Origin::same_job : Origin::other_job; };
  io::Outputs files(folder, "is no file. Move it away.");
  files.expect({kRecipeFile}, [&](const fs::path& file) {
    const std::string text = without_secrets(io::read_file(file));
    return kept_unless(text == last.recipe || text == start.recipe);
  });
  files.expect({kDetectionsFile},
               [&](const fs::path& /*file*/) { return kept_unless(!last.eval.steps.empty()); });
  return files.set_aside();
}

std::string set_aside_run(const fs::path& folder, const store::History& start) {
  std::set<std::string> names = best_files();
  names.insert({kLogFile, kRecipeFile, report::kReportFile, report::kPicturesFile, kProfileFile,
                kTraceFile, kDetectionsFile, store::kResultsFile,
                variant(store::kCheckpointFile, "damaged"),
                variant(store::kCheckpointFile, "previous")});
  names.insert({store::kEvaluationFile, store::kExportFile,
                fs::path(store::kEvaluationFile).replace_extension(kDetectionsFile)});
  for (const fs::path& file : report::event_files(folder)) names.insert(file.filename());
  std::vector<std::string> kept = data::names_in(folder);
  std::ranges::copy_if(kept, std::inserter(names, names.end()), names_kept_best);
  std::erase_if(kept, [&](const std::string& name) { return !is_kept_run(folder / name); });
  for (const fs::path name : kept)
    names.insert({name / store::kCheckpointFile, name / store::kBestFile});
  const auto earlier = [](const fs::path& /*file*/) { return Origin::other_job; };
  io::Outputs files(folder, "is no file. Move it away.");
  files.expect(std::move(names), earlier);
  // The checkpoint goes last: a job killed on the way leaves a run that still resumes.
  files.expect({store::kCheckpointFile}, earlier);
  io::write_file(files.drafts() / kRecipeFile, start.recipe);
  std::string moved = files.commit();
  std::error_code not_empty;
  for (const std::string& name : kept) fs::remove(folder / name, not_empty);
  return moved;
}

fs::path keep_exact_run(const fs::path& checkpoint, Index step) {
  const fs::path folder = checkpoint.parent_path();
  const std::string bytes = io::read_file(checkpoint);
  // A job that was killed before it saved may have kept it already.
  const auto is_free = [&](const fs::path& kept) {
    const fs::path file = kept / store::kCheckpointFile;
    return !fs::exists(kept) ||
           (is_kept_run(kept) && (!fs::exists(file) || io::holds_exactly(file, bytes)));
  };
  fs::path kept = folder / fmt::format("{}{}", kExactFolder, step);
  for (int number = 2; !is_free(kept); ++number) {
    kept = folder / fmt::format("{}{}-{}", kExactFolder, step, number);
  }
  if (fs::exists(kept / store::kCheckpointFile)) return kept;

  io::Outputs files(kept, "is no checkpoint. Move it away.");
  // The checkpoint comes last, so that a folder that has one is complete.
  for (const char* name : {store::kBestFile, store::kCheckpointFile}) {
    files.expect({name}, [](const fs::path& file) {
      return io::same_job_if(io::has_checksum_header(file));
    });
  }
  if (const fs::path best = folder / store::kBestFile; fs::exists(best)) {
    io::write_file(files.drafts() / store::kBestFile, io::read_file(best), best);
  }
  io::write_file(files.drafts() / store::kCheckpointFile, bytes, checkpoint);
  files.commit();
  return kept;
}

std::string keep_best(const fs::path& folder) {
  const std::optional<store::History> best = store::best_of(folder, {});
  if (!best) return "";
  const std::string bytes = io::read_file(folder / store::kBestFile);
  fs::path kept = folder / fmt::format("{}{}.h5", kKeptBest, best->step);
  // A job that was killed before it saved may have kept it already.
  for (int number = 2; fs::exists(kept) && !io::holds_exactly(kept, bytes); ++number) {
    kept = folder / fmt::format("{}{}-{}.h5", kKeptBest, best->step, number);
  }
  if (!fs::exists(kept)) io::write_file(kept, bytes, folder / store::kBestFile);
  return fmt::format(
      "New scores cannot be compared with the earlier ones, so {} is chosen anew. The best model "
      "until now is kept as {}.",
      store::kBestFile, kept.string());
}

bool is_model_of_run(const fs::path& model, const fs::path& folder) {
  std::error_code absent;
  const fs::path within = fs::relative(model, folder, absent);
  if (within.empty()) return false;
  const std::string name = *within.begin();
  return name == "." || best_files().contains(name) || checkpoint_files().contains(name) ||
         names_kept_best(name) || is_kept_run(folder / name);
}

}  // namespace lockstep::run
