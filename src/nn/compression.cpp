#include "lockstep/nn/compression.hpp"

#include <algorithm>
#include <functional>

#include "lockstep/base/error.hpp"
#include "lockstep/config/recipe.hpp"
#include "lockstep/graph/passes.hpp"

#include "nn/ops/orthonormal.hpp"
#include "nn/ops/power_sgd.hpp"

namespace lockstep::nn {
namespace {

std::string path_of(int rank) {
  return fmt::format("optimizer/powersgd/unsent/{}", rank);
}

}  // namespace

std::vector<config::Key> compression_keys() {
  return {
      config::text("gradients.compression", "none",
                   "For slow links. With it, the bits depend on the rank count.")
          .one_of({"none", "bf16", "powersgd"}),
      config::integer("gradients.rank", "16",
                      "For `powersgd`: the rank of each matrix sent. Less is faster and coarser.")
          .between(1, kMostColumns),
  };
}

Compression compression_of(const config::Recipe& recipe) {
  const std::string& word = recipe.text("gradients.compression");
  Compression compression{.rank = recipe.integer("gradients.rank")};
  if (word == "bf16") compression.kind = Compression::Kind::bf16;
  if (word == "powersgd") compression.kind = Compression::Kind::powersgd;
  return compression;
}

UnsentGradients::UnsentGradients(const graph::Variables& variables, graph::State& state,
                                 device::Device& device, const comm::Lanes& lanes)
    : device_(&device), ranks_(lanes.ranks()), rank_(lanes.rank()) {
  for (int bank = 0; bank < std::ssize(variables.banks()); ++bank) {
    const std::string& name = variables.banks()[bank].name;
    if (name == kUnsentBank) unsent_ = state.address(bank);
    if (name == graph::kGradientBank) gradients_ = state.address(bank);
  }
  for (const graph::Variable& variable : variables.all()) {
    if (variable.is_parameter()) size_ = variable.span().end;
  }
}

NamedTensors UnsentGradients::gather(comm::Transport& transport) const {
  if (unsent_ == nullptr) return {};
  constexpr auto kChannel = comm::Channel::gradients;
  const std::size_t bytes = size_ * sizeof(float);
  NamedTensors all;
  for (int sender = 0; sender < ranks_; ++sender) {
    // Between steps the gradients' bank is free, so rank 0 needs no more device memory for this.
    std::vector<comm::Send> sends;
    std::vector<comm::Receive> receives;
    if (rank_ == sender) sends.push_back({0, unsent_, bytes});
    if (rank_ == 0) receives.push_back({sender, gradients_, bytes});
    transport.exchange(device_->queue(), kChannel, sends, receives);
    if (rank_ != 0) continue;
    Tensor& tensor = all[path_of(sender)] = Tensor::zeros(DType::f32, {size_});
    device_->download(tensor.bytes, gradients_);
  }
  device_->synchronize();
  return all;
}

void UnsentGradients::restore(const NamedTensors& saved) const {
  if (unsent_ == nullptr) return;
  std::vector<float> sum(size_);
  for (int from = rank_; saved.contains(path_of(from)); from += ranks_) {
    const Tensor& tensor = saved.at(path_of(from));
    if (tensor.shape != Shape{size_}) {
      throw BadInput("{} has shape {}, and this model needs {}", path_of(from),
                     to_string(tensor.shape), to_string(Shape{size_}));
    }
    std::vector<float> part = tensor.to_floats();
    // The first is not added to zeros, which would turn -0 into +0.
    if (from != rank_) std::ranges::transform(part, sum, part.begin(), std::plus<>());
    sum = std::move(part);
  }
  device_->upload(unsent_, std::as_bytes(std::span(sum)));
}

}  // namespace lockstep::nn
