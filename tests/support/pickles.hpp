#pragma once

// Pickles and PyTorch's files, put together by hand.

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <zlib.h>

#include "lockstep/base/shape.hpp"

namespace lockstep::testing::pickles {

template <class T>
std::string raw(T value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  return {bytes.begin(), bytes.end()};
}

inline std::string u16(std::size_t value) {
  return raw(static_cast<std::uint16_t>(value));
}
inline std::string u32(std::size_t value) {
  return raw(static_cast<std::uint32_t>(value));
}
inline std::string text(const std::string& value) {
  return 'X' + u32(value.size()) + value;
}
inline std::string number(Index value) {
  return "\x8a\x08" + raw(value);
}
inline std::string tuple(const std::string& items) {
  return '(' + items + 't';
}
inline std::string dict(const std::string& items) {
  return "}(" + items + 'u';
}
inline std::string call(const std::string& module, const std::string& name,
                        const std::string& items) {
  return 'c' + module + '\n' + name + '\n' + tuple(items) + 'R';
}
inline std::string pickle(const std::string& object) {
  return "\x80\x02" + object + '.';
}
inline std::string sizes(const Shape& shape) {
  std::string items;
  for (const Index size : shape) items += number(size);
  return tuple(items);
}

inline std::string six_floats() {
  return raw(std::array{0.F, 1.F, 2.F, 3.F, 4.F, 5.F});
}

inline std::string tensor(Index offset, const Shape& shape, const Shape& strides) {
  const std::string id = text("storage") + "ctorch\nFloatStorage\n" + text("0") + text("cpu");
  return call("torch._utils", "_rebuild_tensor_v2",
              tuple(id + number(6)) + 'Q' + number(offset) + sizes(shape) + sizes(strides));
}

inline std::string legacy_file(const std::string& saved) {
  return pickle("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") + pickle(number(1001)) +
         pickle("}") + pickle(saved) + pickle(tuple(text("0"))) + raw(Index{6}) + six_floats();
}

inline std::string zip_of(const std::vector<std::pair<std::string, std::string>>& members) {
  std::string body;
  std::string listing;
  for (const auto& [name, data] : members) {
    const std::string facts =
        std::string(10, '\0') +
        u32(crc32_z(0, reinterpret_cast<const Bytef*>(data.data()), data.size())) +
        u32(data.size()) + u32(data.size()) + u16(name.size()) + u16(0);
    listing += fmt::format("PK\1\2{}{}{}{}{}", u16(0), facts, std::string(10, '\0'),
                           u32(body.size()), name);
    body += fmt::format("PK\3\4{}{}{}", facts, name, data);
  }
  return body + listing + "PK\5\6" + u32(0) + u16(members.size()) + u16(members.size()) +
         u32(listing.size()) + u32(body.size()) + u16(0);
}

inline std::string zip_file(const std::string& saved) {
  return zip_of({{"w/data.pkl", pickle(saved)}, {"w/data/0", six_floats()}});
}

inline std::string numpy_file() {
  const std::string dtype = call("numpy", "dtype", text("f4"));
  const std::string state =
      number(1) + sizes({2, 2}) + dtype + '\x89' + text(raw(std::array{1.F, 4.F, 2.F, 5.F}));
  return pickle(
      dict(text("w") + call("numpy.core.multiarray", "_reconstruct", "") + tuple(state) + 'b'));
}

inline std::string checkpoint() {
  return dict(text("epoch") + number(3) + text("model") +
              dict(text("module.w") + tensor(1, {2, 2}, {1, 3})));
}

inline std::vector<std::string> samples() {
  return {legacy_file(checkpoint()), zip_file(checkpoint()), numpy_file()};
}

}  // namespace lockstep::testing::pickles
