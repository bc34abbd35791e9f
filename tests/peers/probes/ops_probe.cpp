// ops_probe IN.safetensors OUT.h5 OP [NUMBER]...
//
// Applies one op or backbone to the file's "x" and its other tensors, which are in PyTorch's order.
// Writes the results /output/y<i>, which are NHWC, and each /gradient/<tensor> of the loss
// sum over i of mean(y<i> * "dy<i>"). A backbone's tensors may have any names that it knows.

#include <cstdio>
#include <map>

#include "lockstep/base/error.hpp"
#include "lockstep/io/hdf5.hpp"
#include "lockstep/io/safetensors.hpp"
#include "lockstep/nn/backbones.hpp"

#include "support/harness.hpp"

namespace lockstep {
namespace {

using graph::Graph;
using graph::Value;

class Probe {
 public:
  explicit Probe(const std::vector<std::string>& arguments)
      : tensors_(io::read_safetensors(arguments.at(1))), op_(arguments.at(3)) {
    for (std::size_t i = 4; i < arguments.size(); ++i) n_.push_back(std::stol(arguments[i]));
    NamedTensors renamed;
    for (const auto& [given, tensor] : tensors_) {
      if (const std::string name = our_name(given); !name.empty()) renamed[name] = tensor;
    }
    tensors_ = std::move(renamed);
    nn::add_identity_projection(tensors_, "");
  }

  void run(const std::string& path) const {
    testing::Bench bench([&](Graph& g) { return loss(g); },
                         {.batch = tensors_.at("x").shape[0], .lanes = 2});
    for (const auto& [name, shape] : bench.state().shapes()) {
      if (!tensors_.contains(name.substr(name.find('/') + 1))) throw Failure("no {}", name);
    }
    NamedTensors state;
    for (const auto& [name, tensor] : tensors_) state["model/" + name] = tensor;
    bench.state().write(state);
    bench.step();
    io::Hdf5Writer out;
    for (const auto& [name, tensor] : bench.results()) out.write("/" + name, tensor);
    out.save(path);
  }

 private:
  // Frozen norms, so that the running statistics matter too.
  nn::ResNetVdOptions resnet() const { return {.depth = n_.at(0), .norm = {.frozen = true}}; }
  nn::MobileNetV3Options mobilenet() const {
    return {.large = n_.at(0) == 1,
            .scale = static_cast<double>(n_.at(1)) / 100,
            .last_conv = true,
            .norm = {.frozen = true}};
  }

  std::string our_name(const std::string& given) const {
    if (op_ == "resnet_vd") return nn::resnet_vd_name(given, resnet());
    return op_ == "mobilenet_v3" ? nn::mobilenet_v3_name(given, mobilenet()) : given;
  }

  Shape shape_of(const std::string& name) const {
    const Shape& s = tensors_.at(name).shape;
    return s.size() == 4 ? Shape{s[0], s[2], s[3], s[1]} : s;
  }
  Value samples(Graph& g, const std::string& name) const {
    const Shape shape = shape_of(name);
    return testing::trainable_samples(g, name, {shape.begin() + 1, shape.end()});
  }
  Value weight(Graph& g) const { return testing::parameter(g, "w", shape_of("w")); }
  graph::PoolWindow window() const { return {n_.at(0), n_.at(1), n_.at(2), n_.at(3) == 1}; }

  Value single(Graph& g, Value x) const {
    const std::map<std::string, std::function<Value()>> ops{
        {"activate", [&] { return activate(g, x, static_cast<graph::Activation>(n_.at(0))); }},
        {"multiply", [&] { return multiply(g, x, samples(g, "z")); }},
        {"scale_channels", [&] { return scale_channels(g, x, samples(g, "z")); }},
        {"stop_gradient", [&] { return multiply(g, x, stop_gradient(g, x)); }},
        {"concatenate", [&] { return concatenate(g, {x, samples(g, "z"), x}); }},
        {"slice_channels", [&] { return slice_channels(g, x, {n_.at(0), n_.at(1)}); }},
        {"slice_rows", [&] { return slice_rows(g, x, {n_.at(0), n_.at(1)}); }},
        {"upsample", [&] { return upsample(g, x, n_.at(0)); }},
        {"average_pool", [&] { return average_pool(g, x, window()); }},
        {"max_pool", [&] { return max_pool(g, x, window()); }},
        {"darknet_max_pool", [&] { return darknet_max_pool(g, x, n_.at(0), n_.at(1), n_.at(2)); }},
        {"global_max_pool", [&] { return global_max_pool(g, x); }},
        {"transposed", [&] { return transposed_convolution(g, x, weight(g)); }},
        {"convolution",
         [&] { return convolution(g, x, weight(g), {n_.at(0), n_.at(1), n_.at(2)}); }},
        {"deformable",
         [&] {
           return deformable_convolution(g, x, samples(g, "z"), weight(g), {n_.at(0), n_.at(1)});
         }},
        {"coordinates",
         [&] { return append_coordinates(g, x, static_cast<graph::Coordinates>(n_.at(0))); }},
    };
    return ops.at(op_)();
  }

  std::vector<Value> results(Graph& g, Value x) const {
    if (op_ != "resnet_vd" && op_ != "mobilenet_v3") return {single(g, x)};
    const nn::FeatureMaps maps = op_ == "resnet_vd" ? resnet_vd(nn::Scope(g), x, resnet())
                                                    : mobilenet_v3(nn::Scope(g), x, mobilenet());
    return {maps.begin(), maps.end()};
  }

  Value loss(Graph& g) const {
    Value sum = testing::scalar(g, 0);
    int i = 0;
    for (const Value y : results(g, samples(g, "x"))) {
      const std::string name = "y" + std::to_string(i++);
      g.output(name, y);
      sum = add(g, sum, mean(g, multiply(g, y, samples(g, "d" + name))));
    }
    return sum;
  }

  NamedTensors tensors_;
  std::string op_;
  std::vector<Index> n_;
};

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv, argv + argc);
    lockstep::Probe(arguments).run(arguments.at(2));
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
