#pragma once

#include <filesystem>
#include <map>

#include "lockstep/graph/footprint.hpp"
#include "lockstep/io/text.hpp"
#include "lockstep/run/job/hardware.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/training_graph.hpp"

#include "device/planning/algorithm.hpp"
#include "support/paper_gpu.hpp"

namespace lockstep::testing {

/// Each one-lane convolution of the shipped recipes, with a recipe that has it: those of
/// evaluation, and of training at every size.
inline std::map<device::ConvProblem, std::string> shipped_convolutions(DType precision) {
  std::map<device::ConvProblem, std::string> found;
  // On a GPU host, the program may have been built in another checkout.
  const char* inputs = std::filesystem::exists("inputs") ? "inputs" : LOCKSTEP_SOURCE_DIR "/inputs";
  for (const auto& entry : std::filesystem::recursive_directory_iterator(inputs)) {
    const std::filesystem::path& file = entry.path();
    if (file.extension() != ".yaml") continue;
    const config::Recipe recipe = run::parse_recipe(io::read_text(file, 1U << 20U), file.string());
    const auto task = tasks::make_task(recipe, {tasks::typical_classes(recipe.text("task"))});
    PaperGpu gpu;
    graph::Variables variables(precision);
    measure(tasks::prediction_graph(*task, variables), gpu);
    for (Index size = 0; size < task->sizes(); ++size) {
      measure(tasks::training_graph(*task, variables, run::lanes_for(recipe, 1, 0),
                                    nn::optimizer_options(recipe), {size})
                  .graph,
              gpu);
    }
    for (const device::ConvProblem& problem : gpu.problems())
      found.emplace(with_lanes(problem, 1), file.filename());
  }
  return found;
}

}  // namespace lockstep::testing
