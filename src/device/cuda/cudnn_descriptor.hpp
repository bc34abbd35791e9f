#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <cudnn_graph.h>

namespace lockstep::device::cuda {

/// Throws Failure.
void require(cudnnStatus_t status, std::string_view doing);
/// Throws Refusal, unless the cause is a lack of memory or a broken installation.
void attempt(cudnnStatus_t status, std::string_view doing);

/// A shared descriptor of cuDNN's backend API. It keeps alive the descriptors that it refers to.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const;

  Descriptor& set(Name name, Type type, std::size_t count, const void* values);
  Descriptor& set(Name name, std::initializer_list<std::int64_t> numbers);
  Descriptor& set(Name name, std::span<const Descriptor> others);
  Descriptor& set(Name name, const Descriptor& other) { return set(name, {&other, 1}); }
  /// `value` has the C type that `type` names.
  template <class T>
  Descriptor& set(Name name, Type type, const T& value) {
    return set(name, type, 1, static_cast<const void*>(&value));
  }

  /// Throws Refusal if cuDNN does not support what is described.
  Descriptor& finalize();

  /// An attribute's elements, of which there are at most `most`.
  template <class T>
  std::vector<T> values(Name name, Type type, std::size_t most) const {
    std::vector<T> elements(most);
    elements.resize(read(name, type, most, elements.data()));
    return elements;
  }
  std::int64_t number(Name name) const;
  std::vector<Descriptor> descriptors(Name name, cudnnBackendDescriptorType_t type,
                                      std::size_t most) const;
  /// How many descriptors an attribute has.
  std::size_t count(Name name) const;

 private:
  struct State;

  std::int64_t query(Name name, Type type, std::size_t most, void* elements) const;
  std::size_t read(Name name, Type type, std::size_t most, void* elements) const;

  std::shared_ptr<State> state_;
};

}  // namespace lockstep::device::cuda
