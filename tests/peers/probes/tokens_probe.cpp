// tokens_probe IN.safetensors OUT.h5
//
// Takes the file's "x", [2, 5, 24], through the token ops that no shipped model uses, with its
// int32 "picks". Writes the result /y and the ONNX program's constants, and prints its nodes as
// JSON.

#include <cstdio>

#include <fmt/ranges.h>

#include "lockstep/graph/onnx.hpp"
#include "lockstep/graph/ops.hpp"
#include "lockstep/graph/plan.hpp"
#include "lockstep/graph/token_ops.hpp"
#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/safetensors.hpp"

namespace lockstep {
namespace {

using graph::Value;

Value network(graph::Graph& g, Value x, Value picks) {
  const Value heads = transpose(g, reshape(g, x, {2, 5, 3, 8}), 1, 2);
  const Value shares = softmax(g, matmul(g, heads, heads, {.right = true}));
  const Value mixed = matmul(g, shares, heads, {.left = true});
  const Value windows = attention(g, concatenate(g, {heads, mixed, heads}), 1, 0.6F);
  return gather_tokens(g, reshape(g, slice(g, windows, 2, {1, 4}), {2, 9, 8}), picks);
}

void print_node(const graph::OnnxNode& node) {
  std::vector<std::string> attributes;
  for (const auto& [name, value] : node.attributes) {
    attributes.push_back(std::visit(
        [&key = name](const auto& one) { return fmt::format("\"{}\": {}", key, one); }, value));
  }
  fmt::print("[\"{}\", {}, \"{}\", {{{}}}]\n", node.op, node.inputs, node.output,
             fmt::join(attributes, ", "));
}

void probe(const std::string& given, const std::string& written) {
  const NamedTensors tensors = io::read_safetensors(given);
  graph::Variables variables;
  graph::Graph g(variables, {2, 1}, graph::Phase::evaluation);
  const Value x = g.input("x", {DType::f32, tensors.at("x").shape});
  const Value picks = g.input("picks", {DType::i32, tensors.at("picks").shape});
  g.output("y", network(g, x, picks));

  const auto device = device::open_cpu({});
  graph::State state(*device, variables, 0);
  graph::Arena arena(*device);
  graph::Plan plan(g, state, arena, nullptr);
  for (const auto& [name, tensor] : tensors) plan.set(name, tensor);
  plan.run();
  io::Hdf5Writer out;
  out.write("/y", plan.get("y"));

  graph::OnnxGraph onnx(g, {});
  onnx.input(picks, "picks");
  onnx.input(x, "x");
  const graph::OnnxProgram program = std::move(onnx).translate();
  for (const graph::OnnxNode& node : program.nodes) print_node(node);
  for (const auto& [name, tensor] : program.constants) out.write("/constants/" + name, tensor);
  out.save(written);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv, argv + argc);
    lockstep::probe(arguments.at(1), arguments.at(2));
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
