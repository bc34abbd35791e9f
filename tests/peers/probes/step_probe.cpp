// step_probe RECIPE_YAML SHARDS RATE STEPS OUT.h5 [START.safetensors]
//
// Trains on one CPU rank. Writes /0/state, then for each step
// /<step>/{batch,activations,matches,terms,loss,gradient,state}. START replaces some of the initial
// state.

#include <array>
#include <cstdio>
#include <string>

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/loader/loader.hpp"
#include "lockstep/graph/op.hpp"
#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/safetensors.hpp"
#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/model_keys.hpp"
#include "lockstep/tasks/training_graph.hpp"

namespace lockstep {
namespace {

/// Makes an output of what each rectifier gives, and each batch norm, which may have absorbed one,
/// and of each matching.
std::vector<std::string> show_choices(graph::Graph& graph) {
  std::vector<std::string> names;
  for (const graph::Node& node : graph.nodes()) {
    const std::string_view op = node.op->name();
    const bool matches = op == "assign_rows";
    if (!matches && op != "relu" && op != "leaky" && op != "batch_norm") continue;
    names.push_back(fmt::format("{}/{}", matches ? "matches" : "activations", names.size()));
    graph.output(names.back(), node.outputs[0]);
  }
  return names;
}

void probe(const std::vector<std::string>& arguments) {
  const data::Dataset dataset(arguments.at(2));
  const auto recipe =
      tasks::make_recipe(config::shared_keys(), config::parse_yaml(arguments.at(1), "recipe"));
  const auto task = tasks::make_task(recipe, {std::ssize(dataset.class_names()), &dataset});
  const Index batch = recipe.integer("batch");

  graph::Variables variables;
  tasks::TrainingGraph step = tasks::training_graph(
      *task, variables, {batch, comm::default_lanes(batch)}, nn::optimizer_options(recipe));
  const std::vector<std::string> choices = show_choices(step.graph);
  const auto device = device::open_cpu({});
  graph::State state(*device, variables, recipe.integer("seed"));
  if (arguments.size() > 6) state.write(io::read_safetensors(arguments[6]));
  graph::Arena arena(*device);
  graph::Plan plan(step.graph, state, arena, nullptr);
  plan.set("learning_rate", Tensor::from_floats({}, std::array{std::stof(arguments.at(3))}));

  io::Hdf5Writer out;
  const auto write = [&](Index number, std::string_view group, const NamedTensors& tensors) {
    for (const auto& [name, tensor] : tensors) {
      out.write(fmt::format("/{}/{}/{}", number, group, name), tensor);
    }
  };
  write(0, "state", state.read());
  const Index steps = std::stol(arguments.at(4));
  const auto feed = task->training_feed();
  data::Loader loader(*feed, {0, batch}, {0, steps}, 1);
  for (Index number = 1; number <= steps; ++number) {
    const NamedTensors& inputs = loader.next();
    tasks::set_inputs(plan, inputs);
    if (plan.has_input("step")) {
      plan.set("step",
               Tensor::from_floats({}, std::array{static_cast<float>(number - 1)}, DType::i32));
    }
    plan.run();
    write(number, "batch", inputs);
    for (const std::string& name : choices) {
      out.write(fmt::format("/{}/{}", number, name), plan.get(name));
    }
    for (const std::string& term : step.terms) {
      write(number, "terms", {{term, plan.get("loss/" + term)}});
    }
    out.write(fmt::format("/{}/loss", number), plan.get("loss"));
    for (const graph::Variable& variable : variables.all()) {
      if (!variable.is_parameter()) continue;
      write(number, "gradient",
            {{variable.name, state.read(step.minimization.gradients.bank, variable)}});
    }
    write(number, "state", state.read());
  }
  out.save(arguments.at(5));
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
