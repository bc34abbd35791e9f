#pragma once

#include <optional>

#include "simgpu/ptx/decoder.hpp"

namespace simgpu::ptx {

/// One fat binary. It is unpacked, and each of its kernels decoded, on first use.
class Module {
 public:
  explicit Module(const void* fatbin) : fatbin_(fatbin) {}

  const Program& program(const std::string& kernel);

 private:
  void load();

  const void* fatbin_;
  std::optional<Source> source_;
  std::map<std::string, Symbol> globals_;
  std::map<std::string, Program> programs_;
};

}  // namespace simgpu::ptx
