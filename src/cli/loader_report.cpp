#include "cli/loader_report.hpp"

#include <algorithm>
#include <cmath>

#include <nlohmann/json.hpp>

#include "lockstep/base/numbers.hpp"
#include "lockstep/run/log.hpp"
#include "lockstep/run/perf/step_split.hpp"

namespace lockstep::cli {
namespace {

using run::LoaderPass;
using run::LoaderReport;

double seconds_in(const LoaderPass& pass, const std::string& stage) {
  for (const auto& [name, seconds] : pass.stages) {
    if (name == stage) return seconds;
  }
  return 0;
}

/// The stages of both passes. The last stage of the uncached pass stays last.
std::vector<std::string> stage_names(const LoaderReport& report) {
  std::vector<std::string> names;
  names.reserve(report.uncached.stages.size());
  for (const auto& [name, seconds] : report.uncached.stages) names.push_back(name);
  for (const auto& [name, seconds] : report.cached.value_or(LoaderPass()).stages) {
    if (std::ranges::count(names, name) == 0) names.insert(names.end() - 1, name);
  }
  return names;
}

std::string stage_table(const LoaderReport& report) {
  std::string text = fmt::format("  {:<28}{:>10}{}\n", "CPU ms for a sample", "uncached",
                                 report.cached ? "    cached" : "");
  const auto row = [&](const std::string& name, int decimals, const auto& value_of) {
    text += fmt::format("  {:<28}{:>10.{}f}", name, value_of(report.uncached), decimals);
    if (report.cached) text += fmt::format("{:>10.{}f}", value_of(*report.cached), decimals);
    text += '\n';
  };
  for (const std::string& name : stage_names(report)) {
    row("  " + name, 3, [&](const LoaderPass& pass) { return 1000 * seconds_in(pass, name); });
  }
  row("  all", 3, [](const LoaderPass& pass) { return 1000 * pass.cpu_seconds(); });
  row("ms waiting in reads", 3, [](const LoaderPass& pass) { return 1000 * pass.seconds_waiting; });
  row("images/s from one core", 0, [](const LoaderPass& pass) { return 1 / pass.cpu_seconds(); });
  row("images/s delivered", 0, [](const LoaderPass& pass) { return pass.images_per_second; });
  return text;
}

std::string verdict(const LoaderPass& pass, double model_rate, int ranks) {
  if (pass.images_per_second >= model_rate) return "keeps up";
  const double threads = model_rate / ranks * (pass.cpu_seconds() + pass.seconds_waiting);
  return fmt::format("gives {:.0f}% of that, and needs {} a rank, each with a free core",
                     100 * pass.images_per_second / model_rate,
                     counted(std::lround(std::ceil(threads)), "thread"));
}

std::string conclusions(const LoaderReport& report, std::optional<double> model_rate, int ranks) {
  std::string text;
  if (model_rate) {
    text += fmt::format("The model can take {:.0f} images/s. Uncached, the loader {}.", *model_rate,
                        verdict(report.uncached, *model_rate, ranks));
    if (report.cached) {
      text += fmt::format(" Cached, it {}.", verdict(*report.cached, *model_rate, ranks));
    }
    text += '\n';
  }
  if (!report.cached) return text;
  text += fmt::format("The cache served {:.0f}% of these images.", 100 * report.cached->hit_rate);
  if (report.cache_bytes_needed == 0) return text + '\n';
  return text + fmt::format(" The training set would take about {:.0f} MiB of its {:.0f}.\n",
                            mebibytes(report.cache_bytes_needed), mebibytes(report.cache_bytes));
}

std::string file_table(const LoaderReport& report) {
  std::string text = fmt::format("The slowest files to decode; the median takes {}:\n",
                                 duration(report.median_decode_seconds));
  for (const run::SlowFile& file : report.slowest_files) {
    text += fmt::format("  {:>8}  {:>8}  {:>5} x {:<5}  {:<16}  {}\n",
                        duration(file.decode_seconds), data_size(real(file.bytes)), file.width,
                        file.height, file.kind, printable(file.name));
  }
  return text;
}

nlohmann::ordered_json pass_json(const LoaderPass& pass) {
  nlohmann::ordered_json json;
  json["images_per_second"] = pass.images_per_second;
  json["cpu_ms_per_sample"] = 1000 * pass.cpu_seconds();
  for (const auto& [name, seconds] : pass.stages) json["stages"][name] = 1000 * seconds;
  json["read_wait_ms_per_sample"] = 1000 * pass.seconds_waiting;
  json["hit_rate"] = pass.hit_rate;
  return json;
}

}  // namespace

std::string loader_text(const LoaderReport& report, std::optional<double> model_rate, int ranks) {
  return fmt::format("The loader alone: {} on {} of {}\n{}{}{}", counted(report.samples, "sample"),
                     counted(ranks, "rank"), counted(report.threads, "thread"), stage_table(report),
                     conclusions(report, model_rate, ranks), file_table(report));
}

nlohmann::ordered_json loader_json(const LoaderReport& report, std::optional<double> model_rate) {
  using Json = nlohmann::ordered_json;
  Json json;
  json["threads"] = report.threads;
  json["samples"] = report.samples;
  json["model_images_per_second"] = model_rate ? Json(*model_rate) : Json();
  json["uncached"] = pass_json(report.uncached);
  json["cached"] = report.cached ? pass_json(*report.cached) : Json();
  json["cache_mib"] = mebibytes(report.cache_bytes);
  json["cache_needed_mib"] = mebibytes(report.cache_bytes_needed);
  json["median_decode_ms"] = 1000 * report.median_decode_seconds;
  json["slowest_files"] = Json::array();
  for (const run::SlowFile& file : report.slowest_files) {
    json["slowest_files"].push_back({{"name", file.name},
                                     {"kind", file.kind},
                                     {"bytes", file.bytes},
                                     {"height", file.height},
                                     {"width", file.width},
                                     {"decode_ms", 1000 * file.decode_seconds}});
  }
  return json;
}

}  // namespace lockstep::cli
