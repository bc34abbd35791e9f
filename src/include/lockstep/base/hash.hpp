#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "lockstep/base/tensor.hpp"

struct XXH3_state_s;

namespace lockstep {

/// XXH3, 64 bits. It detects damage; it is no defence against forgery.
std::uint64_t checksum(std::span<const std::byte> bytes);

/// XXH3, 128 bits, of a sequence of items. Each item's length is hashed before it.
class Hasher {
 public:
  Hasher();

  Hasher& add(std::span<const std::byte> bytes);
  Hasher& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  Hasher& add(std::int64_t number) { return add(std::as_bytes(std::span(&number, 1))); }
  /// Type, shape and elements.
  Hasher& add(const Tensor& tensor);

  /// 32 hexadecimal digits.
  std::string hex() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace lockstep
