#include "lockstep/store/status.hpp"

#include <algorithm>
#include <thread>

#include <nlohmann/json.hpp>

#include "lockstep/base/format.hpp"
#include "lockstep/config/faults.hpp"
#include "lockstep/run/job.hpp"
#include "lockstep/run/job/process.hpp"

#include "cli/commands.hpp"
#include "cli/status_table.hpp"

namespace lockstep::cli {
namespace {

nlohmann::ordered_json status_as_json(const store::RunStatus& run) {
  using Json = nlohmann::ordered_json;
  const store::History& history = run.history;
  return {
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
      {"best_score", run.best_score ? Json(*run.best_score) : Json()},
      {"best_fingerprint", run.best ? Json(run.best->fingerprint) : Json()},
      {"best_eval", run.best ? Json(run.best->eval.last_row()) : Json()},
      {"eval_split", history.scored.split},
      {"eval_images", history.scored.images},
      {"eval_trained_on", history.scored.trained_on},
      {"test", history.test.last_row()},
      {"test_images", history.tested.images},
      {"test_trained_on", history.tested.trained_on},
  };
}

/// An object for one run, and a list for several.
std::string status_as_json(const std::vector<ListedRun>& runs) {
  using Json = nlohmann::ordered_json;
  const auto settings = differing_settings(runs);
  Json list = Json::array();
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (!runs[i].fault.empty()) continue;
    Json& entry = list.emplace_back(Json{{"run", runs[i].name}, {"settings", settings[i]}});
    entry.update(status_as_json(runs[i].run));
  }
  const Json json = runs.size() == 1 ? status_as_json(runs.front().run) : list;
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

std::string remark(const std::string& name, const store::RunStatus& run) {
  if (run.status == "dead") {
    return fmt::format("Its job ended without a word. To resume it: lockstep train {}\n",
                       shell_word(name));
  }
  if (run.status == "stopped") return fmt::format("Stopped by: {}.\n", run.stopped_by);
  if (run.status == "failed") return run.failure + '\n';
  return run.holder.empty() ? "" : fmt::format("Rank 0 is {}.\n", run.holder);
}

std::string status_as_text(const std::string& name, const store::RunStatus& run) {
  if (!run.heartbeat_age) return fmt::format("{}: {}\n{}", name, run.status, remark(name, run));
  const store::History& history = run.history;
  std::string text = fmt::format("{}: {}, step {} of {}\n{}Job {} last wrote {} ago.\n", name,
                                 run.status, history.step, run.steps, remark(name, run), run.job_id,
                                 clock_time(*run.heartbeat_age));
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

void read_runs(std::vector<ListedRun>& runs) {
  for (ListedRun& listed : runs) {
    try {
      listed = {listed.name, store::read_status(listed.name, listed.run)};
    } catch (const BadInput& fault) {
      listed = {.name = listed.name, .fault = fault.what()};
    }
  }
}

/// Shows the table again whenever it changes, until no job is live.
void follow(const comm::World& world, std::vector<ListedRun>& runs) {
  constexpr std::chrono::seconds kPause{2};
  for (std::string shown;; read_runs(runs)) {
    const int width = run::terminal_columns(stdout);
    const std::string table = status_table(runs, width);
    if (table != shown) {
      // A terminal is cleared, and elsewhere an empty line parts the tables.
      if (!shown.empty()) static_cast<void>(std::fputs(width > 0 ? "\x1b[H\x1b[J" : "\n", stdout));
      print(world, shown = table);
    }
    if (std::ranges::none_of(runs, &store::RunStatus::is_live, &ListedRun::run)) return;
    std::this_thread::sleep_for(kPause);
  }
}

void show_runs(const comm::World& world, const Arguments& arguments) {
  std::vector<ListedRun> runs;
  runs.reserve(arguments.operands.size());
  for (const std::string& name : arguments.operands) runs.push_back({name});
  read_runs(runs);
  if (const ListedRun& first = runs.front(); runs.size() == 1 && !first.fault.empty()) {
    throw BadInput("{}", first.fault);
  }
  if (arguments.has("follow")) {
    follow(world, runs);
  } else if (arguments.has("json")) {
    print(world, status_as_json(runs));
  } else {
    print(world, runs.size() == 1 ? status_as_text(runs.front().name, runs.front().run)
                                  : status_table(runs, run::terminal_columns(stdout)));
  }
  config::Faults faults;
  for (const ListedRun& listed : runs) {
    if (!listed.fault.empty()) faults.add(listed.fault);
  }
  faults.throw_if_any();
}

ExitCode status(comm::World& world, const Arguments& arguments) {
  if (arguments.has("follow") && arguments.has("json")) {
    throw BadInput("--follow shows a table, and --json one answer. Choose one.");
  }
  run::do_on_root(world, [&] { show_runs(world, arguments); });
  return ExitCode::done;
}

}  // namespace

Command status_command() {
  return {
      .name = "status",
      .summary = "Say whether runs are running, dead, stopped, failed or done, and compare them.",
      .operands = {"RUN..."},
      .options = {{"json", "", "Print a JSON object, a key to a line, or a list of them."},
                  {"follow", "", "Show the table again as it changes, until no job is live."}},
      .example = "lockstep status outputs/small outputs/large",
      .run = status,
  };
}

}  // namespace lockstep::cli
