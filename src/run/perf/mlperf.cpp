#include "run/perf/mlperf.hpp"

#include <chrono>
#include <fstream>
#include <source_location>

#include <nlohmann/json.hpp>

#include "lockstep/base/error.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/outputs.hpp"
#include "lockstep/run/job/session.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;
using OrderedJson = nlohmann::ordered_json;

constexpr std::string_view kMark = ":::MLLOG ";
constexpr const char* kPoint = "POINT_IN_TIME";
constexpr const char* kStart = "INTERVAL_START";
constexpr const char* kEnd = "INTERVAL_END";

Index unix_milliseconds() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::milliseconds>(now).count();
}

bool is_log(const fs::path& path) {
  return io::has_text(path, kMark);
}

/// The log as an output of a run that begins, to which any existing log is another run's.
std::unique_ptr<io::Outputs> log_output(const fs::path& path) {
  auto output =
      std::make_unique<io::Outputs>(path.parent_path(), "is no MLPerf log. Choose another name.");
  output->expect({path.filename()}, [](const fs::path& file) {
    return is_log(file) ? io::Origin::other_job : io::Origin::unknown;
  });
  return output;
}

OrderedJson submission(const config::Recipe& recipe) {
  const auto told = [](const char* variable, const std::string& otherwise) {
    return io::environment(variable).value_or(otherwise);
  };
  const std::string& task = recipe.text("task");
  return {{"submission_benchmark", told("MLPERF_BENCHMARK", task == "classify" ? "resnet" : task)},
          {"submission_org", told("MLPERF_ORG", "")},
          {"submission_division", told("MLPERF_DIVISION", "open")},
          {"submission_status", told("MLPERF_STATUS", "onprem")},
          {"submission_platform", told("MLPERF_PLATFORM", "")},
          // Only the launcher can have dropped the hosts' caches.
          {"cache_clear", told("MLPERF_CACHE_CLEARED", "0") == "1"}};
}

/// MLPerf has keys for SGD and LARS only, and for no decay but the polynomial.
OrderedJson optimiser(const config::Recipe& recipe, const Schedule& schedule) {
  const std::string& kind = recipe.text("optimizer.kind");
  OrderedJson keys{{"opt_name", kind}};
  const bool lars = kind == "lars";
  if (!lars && kind != "sgd") return keys;

  const std::string prefix = kind + "_opt_";
  keys[prefix + "base_learning_rate"] = recipe.number("optimizer.lr");
  keys[prefix + "momentum"] = recipe.number("optimizer.momentum");
  keys[prefix + "weight_decay"] = recipe.number("optimizer.weight_decay");
  keys[(lars ? prefix : "opt_") + "learning_rate_warmup_epochs"] =
      static_cast<double>(schedule.warmup_steps()) /
      static_cast<double>(schedule.steps_per_epoch());
  if (recipe.text("schedule.kind") == "polynomial") {
    keys[prefix + "end_learning_rate"] = recipe.number("schedule.final_lr");
    keys[prefix + "learning_rate_decay_poly_power"] = recipe.number("schedule.power");
    keys[prefix + "learning_rate_decay_steps"] = schedule.steps() - schedule.warmup_steps();
  }
  if (lars) keys["lars_epsilon"] = 0.0;
  return keys;
}

OrderedJson settings(const MlperfLog::Run& run) {
  const Index batch = run.recipe->integer("batch");
  OrderedJson keys{{"seed", run.recipe->integer("seed")},
                   {"global_batch_size", batch},
                   {"gradient_accumulation_steps", 1},
                   {"model_bn_span", batch},
                   {"train_samples", run.dataset->split("train").size()},
                   {"eval_samples", evaluation_images(*run.dataset)}};
  keys.update(optimiser(*run.recipe, *run.schedule));
  return keys;
}

}  // namespace

struct MlperfLog::State {
  fs::path path;
  Index init_start = unix_milliseconds();
  std::ofstream file;
  Index steps_per_epoch = 1;

  void write(const char* type, const std::string& key, const OrderedJson& value = nullptr,
             OrderedJson metadata = OrderedJson::object(), Index time = unix_milliseconds(),
             std::source_location where = std::source_location::current()) {
    if (!file.is_open()) return;
    metadata["file"] = fs::path(where.file_name()).filename();
    metadata["lineno"] = where.line();
    const OrderedJson event{{"namespace", ""}, {"time_ms", time}, {"event_type", type},
                            {"key", key},      {"value", value},  {"metadata", metadata}};
    file << kMark
         << event.dump(-1, ' ', /*ensure_ascii=*/true, OrderedJson::error_handler_t::replace)
         << '\n'
         << std::flush;
    if (!file) throw Failure("Cannot write {}; is the disk full?", path.string());
  }

  /// The epoch that `step` is in, from 1.
  OrderedJson epoch_of(Index step) const {
    return {{"epoch_num", ceil_div(step, steps_per_epoch)}};
  }

  /// The epochs done after `step`: a fraction, within one.
  OrderedJson epochs_after(Index step) const {
    if (step % steps_per_epoch == 0) return epoch_of(step);
    return {{"epoch_num", static_cast<double>(step) / static_cast<double>(steps_per_epoch)}};
  }
};

MlperfLog::MlperfLog(const fs::path& path) : state_(std::make_unique<State>()) {
  state_->path = path;
  if (!path.empty()) log_output(path);
}

MlperfLog::~MlperfLog() = default;

void MlperfLog::start_run(const Run& run) {
  State& log = *state_;
  if (log.path.empty()) return;
  // Otherwise the time to the target would leave out what earlier jobs took.
  if (run.step > 0 && !is_log(log.path)) {
    throw BadInput(
        "--mlperf-log {} lacks the start of this run, which is at step {}. Name the log "
        "that it began with, or add --restart.",
        log.path.string(), run.step);
  }
  std::error_code ignored;
  fs::create_directories(log.path.parent_path(), ignored);
  const std::string moved = run.step == 0 ? log_output(log.path)->set_aside() : "";
  if (!moved.empty()) run.log->info("{}", moved);
  log.file.open(log.path, std::ios::app);
  if (!log.file) {
    throw BadInput("--mlperf-log {} cannot be written: {}.", log.path.string(),
                   std::generic_category().message(errno));
  }
  log.steps_per_epoch = run.schedule->steps_per_epoch();
  if (run.step > 0) {
    log.write(kPoint, "lockstep_resume", run.step);
    log.write(kPoint, "lockstep_provenance", *run.provenance);
    return;
  }

  const OrderedJson about = submission(*run.recipe);
  for (const auto& [key, value] : about.items()) {
    log.write(kPoint, key, value, OrderedJson::object(), log.init_start);
  }
  log.write(kStart, "init_start", nullptr, OrderedJson::object(), log.init_start);
  log.write(kPoint, "lockstep_provenance", *run.provenance);
  const OrderedJson keys = settings(run);
  for (const auto& [key, value] : keys.items()) log.write(kPoint, key, value);
  log.write(kEnd, "init_stop");
  log.write(kStart, "run_start");
}

void MlperfLog::step_begins(Step& step) {
  if ((step.number - 1) % state_->steps_per_epoch != 0 || !state_->file.is_open()) return;
  state_->write(kStart, "epoch_start", nullptr, state_->epoch_of(step.number));
}

void MlperfLog::step_ended(const Step& step) {
  if (step.number % state_->steps_per_epoch != 0 || !state_->file.is_open()) return;
  state_->write(kEnd, "epoch_stop", nullptr, state_->epoch_of(step.number));
}

void MlperfLog::evaluation_begins(Index step) {
  state_->write(kStart, "eval_start", nullptr, state_->epochs_after(step));
}

void MlperfLog::evaluation_ended(const RecordedEvaluation& recorded) {
  state_->write(kPoint, "eval_accuracy", recorded.score, state_->epochs_after(recorded.step));
  state_->write(kEnd, "eval_stop", nullptr, state_->epochs_after(recorded.step));
}

void MlperfLog::run_finished(Index step, bool reached_target) {
  if (step % state_->steps_per_epoch != 0) {
    state_->write(kEnd, "epoch_stop", nullptr, state_->epoch_of(step));
  }
  state_->write(kEnd, "run_stop", nullptr, {{"status", reached_target ? "success" : "aborted"}});
}

}  // namespace lockstep::run
