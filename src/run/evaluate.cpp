#include "lockstep/run/evaluate.hpp"

#include "lockstep/base/activity.hpp"
#include "lockstep/io/files.hpp"

#include "run/model.hpp"
#include "run/per_class.hpp"
#include "run/stopwatch.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

void evaluate(const Job& job, const fs::path& model, const fs::path& out) {
  comm::World& world = *job.world;
  // Before a large model is read; a config's own folder is known only afterwards.
  do_on_root(world, [&] { refuse_to_overwrite(out); });
  NamedModel named = read_model(job, model);
  if (out.empty() && named.file.out.empty()) throw BadInput("--out FILE.h5 is missing.");
  const fs::path results = out.empty() ? named.file.out / "eval.h5" : out;
  if (out.empty()) do_on_root(world, [&] { refuse_to_overwrite(results); });
  // Each rank works on its own, so the recipe's lanes set no limit.
  const LoadedModel loaded(named, comm::Lanes(1, 1));
  for (const std::string& note : loaded.task->notes()) job.log->info("{}", note);

  const Phase phase("evaluating");
  const Stopwatch watch;
  const Evaluation evaluation = loaded.trainer->evaluate();
  JobRecord record = describe_job(job, loaded.hardware, loaded.dataset);
  record.status = Status::done;
  record.timing = gather_timing(world, {{"eval", watch.seconds()}});
  do_on_root(world, [&] {
    History history{.step = named.checkpoint.history.step,
                    .exact = named.checkpoint.history.exact && loaded.hardware.exact,
                    .fingerprint = fingerprint(loaded.trainer->state()),
                    .recipe = named.file.recipe.yaml()};
    history.eval.append(history.step, evaluation.metrics);
    history.per_class = evaluation.details.per_class;
    log_per_class(*job.log, history.per_class, loaded.dataset.class_names());
    job.log->info("step {}  {}  fingerprint {}", history.step, to_string(evaluation.metrics),
                  history.fingerprint);
    for (const auto& [name, text] : evaluation.details.files) {
      const fs::path beside = fs::path(results).replace_extension(name);
      io::write_file(beside, text);
      job.log->info("Wrote {}.", beside.string());
    }
    encode_results("evaluation", history, record).save(results);
  });
}

}  // namespace lockstep::run
