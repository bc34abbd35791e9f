#include "lockstep/tools/prune.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/ranges.h>

#include "cli/commands.hpp"
#include "cli/job.hpp"

namespace lockstep::cli {
namespace {

std::optional<double> fraction(const Arguments& arguments, const std::string& name) {
  if (!arguments.has(name)) return std::nullopt;
  const std::string text = arguments.text(name);
  const char* end = text.data() + text.size();
  double value = -1;
  if (std::from_chars(text.data(), end, value).ptr == end && value >= 0 && value <= 1) return value;
  throw BadInput("--{} is '{}', but must be a fraction from 0 to 1{}.", name, text,
                 name == "ratio" ? ", or auto" : "");
}

std::optional<tools::PruneMethod> method(const Arguments& arguments) {
  if (!arguments.has("method")) return std::nullopt;
  const std::vector<std::string>& names = tools::prune_method_names();
  const auto found = std::ranges::find(names, arguments.text("method"));
  if (found != names.end()) return static_cast<tools::PruneMethod>(found - names.begin());
  throw BadInput("--method is '{}', but must be one of {}.", arguments.text("method"),
                 fmt::join(names, ", "));
}

ExitCode prune(comm::World& world, const Arguments& arguments) {
  constexpr Index kLargestMultiple = 1024;
  tools::PruneOptions options{.model = arguments.operands[0],
                              .out = arguments.text("out"),
                              .method = method(arguments),
                              .force = arguments.has("force")};
  if (arguments.text("ratio") != "auto") options.ratio = fraction(arguments, "ratio");
  options.max_drop = fraction(arguments, "max-drop").value_or(options.max_drop);
  options.layer_keep = fraction(arguments, "layer-keep").value_or(options.layer_keep);
  options.multiple = arguments.integer("multiple", 1, kLargestMultiple).value_or(options.multiple);
  options.calibration_batches =
      arguments.integer("calibration-batches", 0, 1'000'000).value_or(options.calibration_batches);
  tools::prune(CommandJob(world, arguments).job(), options);
  return ExitCode::done;
}

}  // namespace

Command prune_command() {
  return {
      .name = "prune",
      .summary = "Remove a Darknet network's weakest channels or blocks, and check what is left.",
      .operands = {"MODEL"},
      .options = with_job_options(
          {{"ratio", "R|auto",
            "The share of the ranked channels or blocks to remove. auto finds the largest within "
            "--max-drop.",
            Occurs::once},
           {"out", "RUN", "A new folder for the pruned model.", Occurs::once},
           {"method", "NAME",
            "normal, regular, shortcut, slim or layer. Default: normal, slim or layer, for "
            "sparsity.mode 0, 1 or 2."},
           {"max-drop", "AP50", "The most accuracy that may be lost. Default: 0.05."},
           {"force", "", "Write the model even if it loses more."},
           {"multiple", "N", "Keep multiples of N channels, such as 8 for tensor cores."},
           {"layer-keep", "SHARE", "The least that each layer keeps. Default: 0.01."},
           {"calibration-batches", "N",
            "Training batches to recompute batch-norm statistics from. Default: 20."}},
          Occurs::optional),
      .example = "lockstep prune outputs/sparse --data BCCD --ratio auto --out outputs/pruned",
      .run = prune,
  };
}

}  // namespace lockstep::cli
