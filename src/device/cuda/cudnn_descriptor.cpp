#include "device/cuda/cudnn_descriptor.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "lockstep/device/cuda/runtime.hpp"

#include "device/planning/algorithm.hpp"

namespace lockstep::device::cuda {
namespace {

std::string explain(cudnnStatus_t status, std::string_view doing) {
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size() - 1);
  return fmt::format("cuDNN failed while {}: {} {}", doing, cudnnGetErrorString(status),
                     detail.data());
}

}  // namespace

void require(cudnnStatus_t status, std::string_view doing) {
  if (status != CUDNN_STATUS_SUCCESS) fail(explain(status, doing));
}

void attempt(cudnnStatus_t status, std::string_view doing) {
  if (status < CUDNN_STATUS_BAD_PARAM ||
      status == CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE ||
      status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    return require(status, doing);
  }
  if (status < CUDNN_STATUS_INTERNAL_ERROR) throw Refusal("{}", explain(status, doing));
  refuse(explain(status, doing));
}

struct Descriptor::State {
  /// Declared first, so that they outlive the descriptor.
  std::vector<Descriptor> referred_to;
  std::unique_ptr<void, cudnnStatus_t (*)(cudnnBackendDescriptor_t)> descriptor{
      nullptr, cudnnBackendDestroyDescriptor};
};

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  cudnnBackendDescriptor_t created = nullptr;
  require(cudnnBackendCreateDescriptor(type, &created), "creating a descriptor");
  state_->descriptor.reset(created);
}

cudnnBackendDescriptor_t Descriptor::get() const {
  return state_->descriptor.get();
}

Descriptor& Descriptor::set(Name name, Type type, std::size_t count, const void* values) {
  const cudnnStatus_t status =
      cudnnBackendSetAttribute(get(), name, type, static_cast<std::int64_t>(count), values);
  if (status != CUDNN_STATUS_SUCCESS) {
    attempt(status, fmt::format("setting attribute {}", static_cast<int>(name)));
  }
  return *this;
}

Descriptor& Descriptor::set(Name name, std::initializer_list<std::int64_t> numbers) {
  return set(name, CUDNN_TYPE_INT64, numbers.size(), numbers.begin());
}

Descriptor& Descriptor::set(Name name, std::span<const Descriptor> others) {
  std::vector<cudnnBackendDescriptor_t> raw;
  for (const Descriptor& other : others) {
    raw.push_back(other.get());
    state_->referred_to.push_back(other);
  }
  if (raw.empty()) return *this;
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, raw.size(), static_cast<const void*>(raw.data()));
}

Descriptor& Descriptor::finalize() {
  attempt(cudnnBackendFinalize(get()), "finalising a descriptor");
  return *this;
}

std::int64_t Descriptor::number(Name name) const {
  std::int64_t value = 0;
  query(name, CUDNN_TYPE_INT64, 1, &value);
  return value;
}

std::vector<Descriptor> Descriptor::descriptors(Name name, cudnnBackendDescriptorType_t type,
                                                std::size_t most) const {
  // cuDNN fills descriptors that the caller has created.
  std::vector<Descriptor> results;
  std::vector<cudnnBackendDescriptor_t> raw;
  while (results.size() < most) {
    raw.push_back(results.emplace_back(type).get());
    results.back().state_->referred_to.push_back(*this);
  }
  const std::size_t filled =
      most == 0 ? 0
                : read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, static_cast<void*>(raw.data()));
  while (results.size() > filled) results.pop_back();
  return results;
}

std::size_t Descriptor::count(Name name) const {
  return std::max<std::int64_t>(0, query(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr));
}

std::int64_t Descriptor::query(Name name, Type type, std::size_t most, void* elements) const {
  std::int64_t present = 0;
  attempt(cudnnBackendGetAttribute(get(), name, type, static_cast<std::int64_t>(most), &present,
                                   elements),
          fmt::format("reading attribute {}", static_cast<int>(name)));
  return present;
}

std::size_t Descriptor::read(Name name, Type type, std::size_t most, void* elements) const {
  return std::clamp<std::int64_t>(query(name, type, most, elements), 0, static_cast<Index>(most));
}

}  // namespace lockstep::device::cuda
