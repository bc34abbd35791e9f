// prediction_probe RECIPE.yaml CLASSES GIVEN.safetensors OUT.h5 [KEY=VALUE]...
//
// Runs the network of evaluation on one CPU rank. GIVEN holds its `pixels` and each `model/<name>`.
// Writes each of its outputs, as they are before any threshold or suppression.

#include <cstdio>
#include <string>

#include "lockstep/graph/plan.hpp"
#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/safetensors.hpp"
#include "lockstep/io/text.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/tasks/training_graph.hpp"

namespace lockstep {
namespace {

void probe(const std::vector<std::string>& arguments) {
  const std::string& out_file = arguments.at(4);
  const config::Recipe recipe = run::parse_recipe(io::read_text(arguments[1]), arguments[1],
                                                  {arguments.begin() + 5, arguments.end()});
  const auto task = tasks::make_task(recipe, {std::stol(arguments[2])});
  NamedTensors given = io::read_safetensors(arguments[3]);
  const Tensor pixels = given.at("pixels");
  given.erase("pixels");

  graph::Variables variables;
  const graph::Graph graph = tasks::prediction_graph(*task, variables, {pixels.shape[0], 1});
  const auto device = device::open_cpu({});
  graph::State state(*device, variables, 0);
  state.write(given);
  graph::Arena arena(*device);
  graph::Plan plan(graph, state, arena, nullptr);
  // Zeros ask for no augmentation.
  for (const auto& [name, value] : graph.inputs()) {
    const graph::Type type = graph.type(value);
    plan.set(name, name == "pixels" ? pixels : Tensor::zeros(type.dtype, type.shape));
  }
  plan.run();

  io::Hdf5Writer out;
  for (const auto& [name, value] : graph.outputs()) out.write(name, plan.get(name));
  out.save(out_file);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  try {
    lockstep::probe({argv, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
