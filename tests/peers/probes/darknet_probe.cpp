// darknet_probe CFG WEIGHTS HEIGHT WIDTH OUT.h5
//
// Runs a network on one image, whose value at (c, y, x) is ((7x + 13y + 29c) mod 256) / 255. Writes
// /layer/<index> for each head's raw output, /candidates, and the attribute `built_in`: the name of
// the built-in network with the same layers, if there is one.

#include <cstdio>

#include "lockstep/base/error.hpp"
#include "lockstep/graph/plan.hpp"
#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/text.hpp"
#include "lockstep/io/weights.hpp"

#include "support/darknet_cfg.hpp"
#include "tasks/detect/darknet/map_weights.hpp"
#include "tasks/detect/darknet/model.hpp"

namespace lockstep::tasks::darknet {
namespace {

Tensor stripes(Index height, Index width) {
  Tensor image = Tensor::zeros(DType::f32, {1, height, width, 3});
  for (Index i = 0; i < element_count(image.shape); ++i) {
    const Index level = (7 * (i / 3 % width) + 13 * (i / 3 / width) + 29 * (i % 3)) % 256;
    image.as<float>()[i] = static_cast<float>(level) / 255;
  }
  return image;
}

void probe(const std::vector<std::string>& arguments) {
  const Network network = parse_cfg(io::read_text(arguments.at(1)), arguments.at(1));
  const Tensor image = stripes(std::stol(arguments.at(3)), std::stol(arguments.at(4)));
  graph::Variables variables;
  graph::Graph graph(variables, {1, 1}, graph::Phase::evaluation);
  const auto levels =
      build_heads(nn::Scope(graph), graph.input("image", {DType::f32, image.shape}), network, {});
  for (std::size_t i = 0; i < levels.size(); ++i) {
    graph.output(fmt::format("layer/{}", network.heads()[i] - 1), levels[i].logits);
  }
  graph.output("candidates", yolo_candidates(graph, levels));

  const auto device = device::open_cpu({});
  graph::State state(*device, variables, 0);
  if (arguments.at(2) != "none") {
    for (auto& [name, tensor] : map_weights(network, io::read_weights(arguments.at(2))).tensors) {
      state.write({{"model/" + name, tensor}});
    }
  }
  graph::Arena arena(*device);
  graph::Plan plan(graph, state, arena, nullptr);
  plan.set("image", image);
  plan.run();

  io::Hdf5Writer out;
  for (const auto& [name, value] : graph.outputs()) out.write(name, plan.get(name));
  for (const std::string& name : built_in_names()) {
    if (built_in(name).layers == network.layers) out.set_attribute("/", "built_in", name);
  }
  out.save(arguments.at(5));
}

}  // namespace
}  // namespace lockstep::tasks::darknet

int main(int argc, char** argv) {
  try {
    lockstep::tasks::darknet::probe({argv, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
