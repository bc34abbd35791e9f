#include "simgpu/ptx/module.hpp"

#include <algorithm>

#include "simgpu/core/gpu.hpp"
#include "simgpu/core/report.hpp"
#include "simgpu/ptx/fatbin.hpp"

namespace simgpu::ptx {

const Program& Module::program(const std::string& kernel) {
  if (const auto known = programs_.find(kernel); known != programs_.end()) return known->second;
  if (!source_) load();
  if (!source_->functions.contains(kernel))
    fail(cudaErrorInvalidDeviceFunction, "no kernel ", kernel);
  return programs_[kernel] = Decoder::decode(*source_, globals_, kernel);
}

void Module::load() {
  const Image image = extract_ptx(fatbin_, gpu().capability);
  ptx_capability_ = image.ptx_capability;
  binary_capability_ = image.binary_capability;
  source_ = parse_source(image.ptx);
  for (const std::string& statement : source_->variables) {
    const Declaration variable = parse_declaration(statement);
    if (variable.space == "shared") continue;
    const Address address = allocate(variable.bytes);
    Allocation& allocation = allocation_of(address, variable.bytes);
    allocation.is_table = !variable.values.empty();
    std::byte* data = allocation.data;
    std::memset(data, 0, variable.bytes);
    for (const std::string& value : variable.values) {
      const std::uint64_t bits = literal(value);
      data = std::copy_n(reinterpret_cast<const std::byte*>(&bits), variable.element_bytes, data);
    }
    globals_[variable.name] = {Space::global, address};
  }
}

}  // namespace simgpu::ptx
