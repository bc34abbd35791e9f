#include "lockstep/run/perf/bench.hpp"

#include <numeric>

#include <nlohmann/json.hpp>

#include "lockstep/tools/doctor/prediction.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "cli/loader_report.hpp"

namespace lockstep::cli {
namespace {

double images_per_second(const run::BenchReport& report) {
  return 1000 * static_cast<double>(report.batch) / report.median();
}

double mean_milliseconds(const run::BenchReport& report) {
  return std::accumulate(report.milliseconds.begin(), report.milliseconds.end(), 0.0) /
         static_cast<double>(report.milliseconds.size());
}

/// The images a second that the model would take if it never waited for data.
double model_rate(const run::BenchReport& report) {
  return 1000 * static_cast<double>(report.batch) /
         (mean_milliseconds(report) * (1 - report.waiting_share));
}

std::string bench_as_text(const run::BenchReport& report, int ranks) {
  const std::string line = fmt::format(
      "ms_per_step {:.2f}  (median of {}, from {:.2f} to {:.2f})  {:.0f} images/s  wait {:.0f}%\n",
      report.median(), report.milliseconds.size(), report.milliseconds.front(),
      report.milliseconds.back(), images_per_second(report), 100 * report.waiting_share);
  return report.loader ? line + loader_text(*report.loader, model_rate(report), ranks) : line;
}

/// A file's name need not be UTF-8.
std::string versioned(const nlohmann::ordered_json& members) {
  nlohmann::ordered_json json{{"format_version", 1}};
  json.update(members);
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

std::string bench_as_json(const run::BenchReport& report, int ranks) {
  nlohmann::ordered_json json;
  json["ms_per_step"] = report.median();
  json["ms_mean"] = mean_milliseconds(report);
  json["ms_min"] = report.milliseconds.front();
  json["ms_max"] = report.milliseconds.back();
  json["images_per_second"] = images_per_second(report);
  json["data_wait"] = report.waiting_share;
  json["steps"] = report.milliseconds.size();
  json["loss"] = report.loss;
  json["batch"] = report.batch;
  json["lanes"] = report.lanes;
  json["ranks"] = ranks;
  json["threads"] = report.threads;
  json["device"] = report.device.backend == device::Backend::cuda ? "cuda" : "cpu";
  json["device_model"] = report.device.model;
  json["precision"] = std::string(precision_name(report.precision));
  json["parameters"] = report.model.parameters;
  json["memory_mib"] = mebibytes(report.model.total_bytes());
  json["device_bytes"] = report.model.step.device_bytes;
  json["launches_per_step"] = report.model.step.launches;
  if (report.loader) json["loader"] = loader_json(*report.loader, model_rate(report));
  return versioned(json);
}

ExitCode bench(comm::World& world, const Arguments& arguments) {
  run::BenchOptions options{
      .recipe = arguments.operands[0], .profile = arguments.text("profile"), .times_loader = true};
  options.warmup = arguments.integer("warmup", 0).value_or(options.warmup);
  options.steps = arguments.integer("steps", 1).value_or(options.steps);
  const bool json = arguments.has("json");
  options.ranks = std::optional<int>(arguments.integer("ranks", 1, 1 << 15));
  if (options.ranks && world.size() > 1) {
    throw BadInput("--ranks times one rank's share of a larger job. Start it without mpirun.");
  }
  if (arguments.has("loader-only") && arguments.has("profile")) {
    throw BadInput("--profile times the model, which --loader-only leaves out. Choose one.");
  }
  const CommandJob command(world, arguments, json ? stderr : stdout);
  const int ranks = options.ranks.value_or(world.size());
  if (arguments.has("loader-only")) {
    const run::LoaderReport loader = run::bench_loader(command.job(), options);
    print(world, json ? versioned({{"ranks", ranks}, {"loader", loader_json(loader, std::nullopt)}})
                      : loader_text(loader, std::nullopt, ranks));
    return ExitCode::done;
  }
  const run::BenchReport report = options.ranks ? tools::bench_share(command.job(), options)
                                                : run::bench(command.job(), options);
  print(world, json ? bench_as_json(report, ranks) : bench_as_text(report, ranks));
  return ExitCode::done;
}

}  // namespace

Command bench_command() {
  const run::BenchOptions defaults;
  return {
      .name = "bench",
      .summary = "Time a training step and, with --data, each part of the loader.",
      .operands = {"RECIPE"},
      .options = with_job_options(
          {{"json", "", "Print one JSON object, and all else to standard error."},
           {"ranks", "N",
            "Time the first of N ranks alone, with copies in place of its exchanges."},
           {"loader-only", "", "Time the loading of --data alone, without the model."},
           image_cache_option(),
           {"profile", "DIR", "Also time each op, into profile.txt and trace.json there."},
           {"steps", "N", fmt::format("Steps to time. Default: {}.", defaults.steps)},
           {"warmup", "N", fmt::format("Steps before those. Default: {}.", defaults.warmup)}},
          Occurs::optional),
      .example = "lockstep bench inputs/reid/bot-r50.yaml --set batch=128 --json",
      .run = bench,
      .takes_pairs = true,
  };
}

}  // namespace lockstep::cli
