#include "lockstep/run/model/plan.hpp"

#include <nlohmann/json.hpp>

#include "lockstep/run/perf/projection.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep::cli {
namespace {

using Share = run::PlanReport::Share;

std::string plan_as_text(const graph::ChannelUse& use) {
  return fmt::format("{:.2f} MiB sent in {}", mebibytes(use.bytes_sent),
                     counted(use.collectives, "collective"));
}

std::string plan_as_text(const Share& share) {
  const run::ModelSize& size = share.size;
  const auto [first, end] = share.ranks;
  std::string text = end - first == 1 ? fmt::format("\nRank {}", first)
                                      : fmt::format("\nEach of ranks {} to {}", first, end - 1);
  text += fmt::format(", with {}:\n", counted(share.lanes, "lane"));
  const auto row = [&](std::string_view name, const std::string& value) {
    text += fmt::format("  {:<13}{}\n", name, value);
  };
  row("peak memory", fmt::format("{:.0f} MiB: {:.0f} for weights and their state, {:.0f} for "
                                 "activations",
                                 mebibytes(size.total_bytes()), mebibytes(size.state_bytes),
                                 mebibytes(size.arena_bytes())));
  if (const std::string how = run::describe_fitting(size); !how.empty()) row("to fit", how);
  row("a step", fmt::format("{:.2f} GFLOP and {:.2f} GB of memory traffic in {} launches",
                            size.step.flops / 1e9,
                            static_cast<double>(size.step.device_bytes) / 1e9, size.step.launches));
  row("statistics", plan_as_text(size.step.statistics));
  row("gradients", plan_as_text(size.step.gradients));
  return text;
}

std::string plan_as_text(const run::PlanReport& report) {
  std::string text = fmt::format("{} parameters, for {} classes.\n",
                                 report.shares[0].size.parameters, report.classes);
  for (const Share& share : report.shares) text += plan_as_text(share);
  return text +
         fmt::format("\nTo write checkpoints, rank 0 needs {:.0f} MiB of its host's memory too.\n",
                     mebibytes(report.shares[0].size.saving_bytes()));
}

/// Rank 0 holds as many lanes as any.
run::StepSplit projected(const run::PlanReport& report, double milliseconds,
                         const run::Interconnect& link) {
  return project_step(report.shares[0].size.step, static_cast<int>(report.shares.back().ranks.end),
                      milliseconds / 1000, link);
}

std::string projection(const run::PlanReport& report, double milliseconds) {
  std::string text =
      fmt::format("\nProjected, not measured, if a rank computes for {} and all talk over:\n",
                  duration(milliseconds / 1000));
  for (const run::Interconnect& link : run::kInterconnects) {
    const run::StepSplit step = projected(report, milliseconds, link);
    text +=
        fmt::format("  {:<11}{:>12}  {:>3.0f}% efficient: {} for statistics, {} for gradients\n",
                    link.name, bit_rate(link.bytes_per_second), 100 * step.compute / step.total(),
                    duration(step.statistics.seconds), duration(step.gradients.seconds));
  }
  return text;
}

std::string plan_as_json(const run::PlanReport& report, std::optional<double> milliseconds) {
  nlohmann::ordered_json json{{"parameters", report.shares[0].size.parameters},
                              {"classes", report.classes},
                              {"batch", report.batch},
                              {"lanes", report.lanes},
                              {"device_model", report.device},
                              {"precision", std::string(precision_name(report.precision))},
                              {"saving_bytes", report.shares[0].size.saving_bytes()}};
  for (const auto& [ranks, lanes, size] : report.shares) {
    json["shares"].push_back({{"first_rank", ranks.begin},
                              {"ranks", ranks.size()},
                              {"lanes", lanes},
                              {"peak_bytes", size.total_bytes()},
                              {"state_bytes", size.state_bytes},
                              {"activation_bytes", size.arena_bytes()},
                              {"turns", size.turns},
                              {"recomputes", size.recomputes},
                              {"flops", size.step.flops},
                              {"device_bytes", size.step.device_bytes},
                              {"launches", size.step.launches},
                              {"statistics_bytes", size.step.statistics.bytes_sent},
                              {"statistics_collectives", size.step.statistics.collectives},
                              {"gradient_bytes", size.step.gradients.bytes_sent},
                              {"gradient_collectives", size.step.gradients.collectives}});
  }
  for (const run::Interconnect& link : run::kInterconnects) {
    if (!milliseconds) break;
    const run::StepSplit step = projected(report, *milliseconds, link);
    json["projected_efficiency"][std::string(link.name)] = step.compute / step.total();
  }
  return json.dump() + '\n';
}

ExitCode plan(comm::World& world, const Arguments& arguments) {
  const bool json = arguments.has("json");
  const std::optional<double> milliseconds = arguments.number("step-ms", 0.001, 1e9);
  const run::PlanReport report =
      run::plan(CommandJob(world, arguments, json ? stderr : stdout).job(), arguments.operands[0],
                std::optional<int>(arguments.integer("ranks", 1)));
  print(world, json ? plan_as_json(report, milliseconds) : plan_as_text(report));
  if (!json && milliseconds) print(world, projection(report, *milliseconds));
  return ExitCode::done;
}

}  // namespace

Command plan_command() {
  return {
      .name = "plan",
      .summary = "Show a recipe's parameters, arithmetic, memory and traffic; train nothing.",
      .operands = {"RECIPE"},
      .options = with_job_options(
          {{"ranks", "N", "Plan for this many ranks. Default: as many as were started."},
           {"step-ms", "MS", "A rank's own time for a step, from which to project the efficiency."},
           {"json", "", "Print one JSON object, and all else to standard error."}},
          Occurs::optional),
      .example = "lockstep plan inputs/reid/bot-r50.yaml --ranks 4 --memory-limit 8GiB",
      .run = plan,
      .takes_pairs = true};
}

}  // namespace lockstep::cli
