#include "lockstep/store/status.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/base/format.hpp"

#include "cli/commands.hpp"

namespace lockstep::cli {
namespace {

std::string status_as_json(const store::RunStatus& run) {
  using Json = nlohmann::ordered_json;
  const store::History& history = run.history;
  const Json json = {
      {"status", run.status},
      {"step", history.step},
      {"saved_step", run.saved_step},
      {"steps", run.steps},
      {"stopped_by", run.stopped_by},
      {"failure", run.failure},
      {"job_id", run.job_id},
      {"holder", run.holder},
      {"heartbeat_age", run.heartbeat_age ? Json(*run.heartbeat_age) : Json()},
      {"exact", history.exact},
      {"fingerprint", history.fingerprint},
      {"train", history.train.last_row()},
      {"eval", history.eval.last_row()},
      {"best_step", run.best ? Json(run.best->step) : Json()},
      {"best_fingerprint", run.best ? Json(run.best->fingerprint) : Json()},
      {"best_eval", run.best ? Json(run.best->eval.last_row()) : Json()},
      {"eval_split", history.scored.split},
      {"eval_images", history.scored.images},
      {"eval_trained_on", history.scored.trained_on},
      {"test", history.test.last_row()},
      {"test_images", history.tested.images},
      {"test_trained_on", history.tested.trained_on},
  };
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

std::string remark(const store::RunStatus& run) {
  if (run.status == "dead") return "Its job ended without a word. The same command resumes it.\n";
  if (run.status == "stopped") return fmt::format("Stopped by: {}.\n", run.stopped_by);
  if (run.status == "failed") return run.failure + '\n';
  return run.holder.empty() ? "" : fmt::format("Rank 0 is {}.\n", run.holder);
}

std::string status_as_text(const std::string& name, const store::RunStatus& run) {
  if (!run.heartbeat_age) return fmt::format("{}: {}\n{}", name, run.status, remark(run));
  const store::History& history = run.history;
  std::string text =
      fmt::format("{}: {}, step {} of {}\n{}Job {} last wrote {} ago.\n", name, run.status,
                  history.step, run.steps, remark(run), run.job_id, clock_time(*run.heartbeat_age));
  if (!history.fingerprint.empty()) {
    text += fmt::format("Saved at step {}: fingerprint {}{}\n", run.saved_step, history.fingerprint,
                        history.exact ? "" : " (not exact)");
  }
  if (!history.eval.steps.empty()) {
    text += fmt::format("Evaluated at step {}: {}\n", history.eval.steps.back(),
                        store::to_string(history.eval.last_row(), history.scored));
  }
  if (!history.test.steps.empty()) {
    text += fmt::format("Tested with the model of step {}: {}\n", history.test.steps.back(),
                        store::to_string(history.test.last_row(), history.tested));
  }
  if (run.best) {
    text += fmt::format(
        "Best at step {}: {}  fingerprint {}\nAs a model, {} means that best.h5.\n", run.best->step,
        store::to_string(run.best->eval.last_row(), run.best->scored), run.best->fingerprint, name);
  }
  return text;
}

ExitCode status(comm::World& world, const Arguments& arguments) {
  print(world, world.on_root([&] {
    const std::string& name = arguments.operands[0];
    const store::RunStatus run = store::read_status(name);
    return arguments.has("json") ? status_as_json(run) : status_as_text(name, run);
  }));
  return ExitCode::done;
}

}  // namespace

Command status_command() {
  return {
      .name = "status",
      .summary = "Say whether a run is running, dead, stopped, failed or done, and how far it is.",
      .operands = {"RUN"},
      .options = {{"json", "", "Print one JSON object, a key to a line."}},
      .example = "lockstep status outputs/small",
      .run = status,
  };
}

}  // namespace lockstep::cli
