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

#include "support/backbones.hpp"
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
    if (op_ == "resnet_vd")
      backbone_ = testing::backbone_named(fmt::format("resnet{}_vd", n_.at(0)));
    if (op_ == "mobilenet_v3") {
      backbone_ = testing::backbone_named(op_ + (n_.at(0) == 1 ? "_large" : "_small"),
                                          {fmt::format("model.scale={}e-2", n_.at(1))});
    }
    if (backbone_) tensors_ = backbone_->map_weights(std::move(tensors_)).tensors;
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
    if (!backbone_) return {single(g, x)};
    // The norms then use their running statistics, so that those matter too.
    g.freeze([](const std::string& name) { return name.ends_with(".running_mean"); });
    std::vector<Value> maps;
    for (const nn::FeatureMap& map : backbone_->build(nn::Scope(g), x)) maps.push_back(map.value);
    return maps;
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
  std::unique_ptr<nn::Backbone> backbone_;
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
