#pragma once

#include <optional>

#include "simgpu/ptx/decoder.hpp"

namespace simgpu::ptx {

/// One fat binary. It is unpacked, and each of its kernels decoded, on first use.
class Module {
 public:
  explicit Module(const void* fatbin) : fatbin_(fatbin) {}

  const Program& program(const std::string& kernel);

  /// As in Image. They are known once a program has been asked for.
  int ptx_capability() const { return ptx_capability_; }
  int binary_capability() const { return binary_capability_; }

 private:
  void load();

  const void* fatbin_;
  int ptx_capability_ = 0;
  int binary_capability_ = 0;
  std::optional<Source> source_;
  std::map<std::string, Symbol> globals_;
  std::map<std::string, Program> programs_;
};

}  // namespace simgpu::ptx
