#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "lockstep/base/tensor.hpp"

#include "io/weights/pickle.hpp"

namespace lockstep::io::weights {

/// The most bytes of tensors that a file may give. Shared storages, zero strides and compression
/// let a small file describe any amount.
std::uint64_t most_unpacked(std::uint64_t file_bytes);
[[noreturn]] void refuse_size(std::uint64_t file_bytes);

/// Where a tensor's elements lie. Nothing in it has been checked.
struct View {
  /// As PyTorch's "FloatStorage" or NumPy's "f4".
  std::string_view type;
  std::string_view bytes;
  /// In elements.
  Index offset = 0;
  Shape shape;
  Shape strides;
  bool big_endian = false;
};

/// The bytes in an element of any of PyTorch's storage classes, even one that cannot be read.
std::size_t element_size(std::string_view storage_class);

/// What a file keeps outside its pickle, by key.
struct Store {
  std::function<std::string_view(const std::string& key)> storage;
  /// Only in the tar form.
  std::map<std::string, View> tensors;
};

/// Makes tensors of the objects that describe PyTorch's tensors and NumPy's arrays.
class Arrays {
 public:
  Arrays(Store store, std::uint64_t file_bytes)
      : store_(std::move(store)), file_bytes_(file_bytes) {}

  bool is_array(const Object& object) const;
  /// `name` is for messages.
  Tensor read(const Object& object, const std::string& name);

 private:
  View torch_view(const Object& tensor, const std::string& name) const;

  Store store_;
  std::uint64_t file_bytes_;
  std::uint64_t unpacked_ = 0;
};

/// The model's tensors in what was saved: a state dict, a module, or a checkpoint that holds one.
NamedTensors find_model(const Object& saved, Arrays& arrays);

}  // namespace lockstep::io::weights
