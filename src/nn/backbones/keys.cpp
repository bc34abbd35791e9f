#include "nn/backbones/keys.hpp"

namespace lockstep::nn {

config::Key last_stride_key() {
  return config::integer("model.last_stride", "2", "The stride of the last stage.")
      .between(1, 2)
      .binds_weights();
}

std::vector<config::Key> residual_keys() {
  return {
      config::integer("model.width", config::kOptional,
                      "The first stage's channels, to make the backbone thin.")
          .between(2, 1024),
      last_stride_key(),
      config::integers("model.deformable", "[]", "The stages, counted from 2 to 5, that use DCNv2.")
          .between(2, 5),
      config::flag("model.identity_start", "false",
                   "Bottlenecks start as the identity, with a scale of 0 in their last norm."),
  };
}

config::Key blocks_key() {
  return config::integers("model.blocks", config::kOptional,
                          "The blocks in each of four stages, to make the backbone shallow.")
      .of_length(4)
      .between(1, 100);
}

config::Dependence identity_start_dependence(const config::Conditions& when) {
  return {{"model.identity_start"}, when.is("model.norm", {"batch", "group"})};
}

}  // namespace lockstep::nn
