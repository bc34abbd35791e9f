#pragma once

#include <array>
#include <string>

#include "lockstep/graph/ops.hpp"

#include "support/harness.hpp"

namespace lockstep::testing {

inline constexpr std::array kActivations{
    graph::Activation::relu,       graph::Activation::leaky,        graph::Activation::mish,
    graph::Activation::hard_swish, graph::Activation::hard_sigmoid, graph::Activation::sigmoid,
    graph::Activation::swish,      graph::Activation::gelu};

inline graph::Value norm(graph::Graph& graph, const std::string& name, graph::Value x,
                         const graph::BatchNormOptions& options = {}) {
  using graph::Init;
  const Shape shape{graph.type(x).shape.back()};
  return batch_norm(
      graph, x,
      {parameter(graph, name + ".scale", shape), parameter(graph, name + ".shift", shape),
       graph.variable({name + ".mean", shape, graph::Role::buffer, Init::normal(1)}),
       graph.variable({name + ".var", shape, graph::Role::buffer, Init::constant(2)})},
      options);
}

/// Residual blocks, the first with a shortcut of its own: every fusion, and gradients that fork.
inline Model residual_network(Index channels, int blocks = 2, const Shape& image = {5, 3, 3},
                              graph::Activation activation = graph::Activation::relu) {
  return [=](graph::Graph& graph) {
    const auto layer = [&](const std::string& name, graph::Value x, Index kernel) {
      const Shape shape{channels, kernel, kernel, graph.type(x).shape.back()};
      return norm(graph, name,
                  convolution(graph, x, parameter(graph, name, shape), {.padding = kernel / 2}));
    };
    Shape shape = image;
    shape.insert(shape.begin(), graph.batch());
    graph::Value x = graph.input("x", {graph.variables().activation_dtype(), shape});
    for (int i = 0; i < blocks; ++i) {
      const std::string block = std::to_string(i);
      const graph::Value y =
          layer(block + "b", activate(graph, layer(block + "a", x, 3), activation), 1);
      x = activate(graph, add(graph, y, i == 0 ? layer("shortcut", x, 1) : x), activation);
    }
    return loss_of(graph, x);
  };
}

}  // namespace lockstep::testing
