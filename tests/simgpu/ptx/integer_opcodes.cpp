// Arithmetic and logic on integers, bits and predicates.

#include <algorithm>

#include "simgpu/ptx/decoder.hpp"

namespace simgpu::ptx {
namespace {

template <class T>
constexpr u32 kBits = 8 * sizeof(T);

/// For results and operands that all have the statement's type.
void emit_plain(Decoder& d, Handler handler) {
  const Type type = d.types.at(0);
  std::vector<Slot> slots{d.target(0, type)};
  for (std::size_t i = 1; i < d.operands.size(); ++i) slots.push_back(d.source(i, type));
  d.emit(handler, slots);
}

#define SIMGPU_PLAIN(with, ...)                                                                   \
  [](Decoder& plain) {                                                                            \
    emit_plain(plain, with(plain.types.at(0), []<class T>(T) { return lanewise(__VA_ARGS__); })); \
  }

template <class Operation>
void logic(Decoder& d) {
  if (d.types.at(0) != kPredicate) {
    return SIMGPU_PLAIN(with_bits, [](T a, T b) { return T(Operation{}(a, b)); })(d);
  }
  emit_plain(d, [](Warp& warp, const Instruction& in, Mask lanes) {
    const Mask result = Operation{}(warp.predicate(in.slots[1]), warp.predicate(in.slots[2]));
    warp.predicate(in.slots[0]) = (warp.predicate(in.slots[0]) & ~lanes) | (result & lanes);
  });
}

void invert(Decoder& d) {
  d.operands.emplace_back("-1");
  logic<std::bit_xor<>>(d);
}

void multiply(Decoder& d) {
  const Type type = d.types.at(0);
  const int part = d.take_any({"lo", "hi", "wide"});
  if (part < 0) d.refuse();
  const Type result{type.kind, part == 2 ? 2 * type.size : type.size};
  const bool adds = d.opcode == "mad";
  Handler handler =
      with_bits(type, []<class T>(T) { return lanewise([](T a, T b) { return T(a * b); }); });
  if (part == 1 && type.size == 16) {
    handler = lanewise([](u32 a, u32 b) { return a * b >> 16U; });
  } else if (part == 1) {
    handler = with_integer(type, []<class T>(T) {
      using Long = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
      return lanewise([](T a, T b) { return T(Long{a} * b >> kBits<T>); });
    });
  } else if (part == 2 && type.size == 32) {
    handler = type.kind == Type::signed_integer ? lanewise([](s32 a, s32 b) { return s64{a} * b; })
                                                : lanewise([](u32 a, u32 b) { return u64{a} * b; });
  }
  const Slot product = adds ? d.temporary() : d.target(0, result);
  d.emit(handler, {product, d.source(1, type), d.source(2, type)});
  if (!adds) return;
  d.emit(with_bits(result, []<class T>(T) { return lanewise([](T a, T b) { return T(a + b); }); }),
         {d.target(0, result), product, d.source(3, result)});
}

/// The GPU does not trap on zero. Doubles are exact for 32 bits, and vectorise.
template <class T>
T quotient(T a, T b) {
  if constexpr (std::is_same_v<T, s32>) return b == 0 ? -1 : T(double(a) / b);
  if (b == 0) return T(-1);
  return std::is_signed_v<T> && b == T(-1) ? T(0 - a) : a / b;
}

template <bool kLeft>
void shift(Decoder& d) {
  const Type type = d.types.at(0);
  const Handler handler = with_integer(type, []<class T>(T) {
    return lanewise([](T a, u32 n) -> T {
      if (n < kBits<T>) return kLeft ? a << n : a >> n;
      return !kLeft && std::is_signed_v<T> ? a >> (kBits<T> - 1) : 0;
    });
  });
  d.emit(handler, {d.target(0, type), d.source(1, type), d.source(2, kU32)});
}

void funnel_shift(Decoder& d) {
  const bool left = d.take_any({"l", "r"}) == 0;
  Slot count = d.source(3, kU32);
  count = d.take_any({"clamp", "wrap"}) == 0
              ? d.compute([](u32 n) { return std::min(n, 32U); }, count)
              : d.compute([](u32 n) { return n & 31U; }, count);
  d.emit(left ? lanewise([](u32 a, u32 b, u32 n) {
           return static_cast<u32>((u64{b} << 32U | a) << n >> 32U);
         })
              : lanewise(
                    [](u32 a, u32 b, u32 n) { return static_cast<u32>((u64{b} << 32U | a) >> n); }),
         {d.target(0, kB32), d.source(1, kB32), d.source(2, kB32), count});
}

template <class T>
T field_mask(u32 position, u32 length) {
  if (position >= kBits<T>) return 0;
  return (length >= kBits<T> ? ~T{0} : (T{1} << length) - 1) << position;
}

void extract_field(Decoder& d) {
  const Type type = d.types.at(0);
  const Handler handler = with_integer(type, []<class T>(T) {
    return lanewise([](T a, u32 position, u32 length) -> T {
      position &= 255U;
      length &= 255U;
      if (length == 0) return 0;
      const T raised = a << (kBits<T> - std::min(position + length, kBits<T>));
      if (position >= kBits<T>) return std::is_signed_v<T> ? a >> (kBits<T> - 1) : 0;
      return raised >> (kBits<T> - std::min(length, kBits<T> - position));
    });
  });
  d.emit(handler, {d.target(0, type), d.source(1, type), d.source(2, kU32), d.source(3, kU32)});
}

void insert_field(Decoder& d) {
  const Type type = d.types.at(0);
  const Handler handler = with_bits(type, []<class T>(T) {
    return lanewise([](T a, T b, u32 position, u32 length) -> T {
      const T mask = field_mask<T>(position & 255U, length & 255U);
      return (b & ~mask) | (a << position % kBits<T> & mask);
    });
  });
  d.emit(handler, {d.target(0, type), d.source(1, type), d.source(2, type), d.source(3, kU32),
                   d.source(4, kU32)});
}

void count_bits(Decoder& d) {
  const Handler handler = with_bits(d.types.at(0), [&]<class T>(T) {
    return d.opcode == "popc" ? lanewise([](T a) { return u32(std::popcount(a)); })
                              : lanewise([](T a) { return u32(std::countl_zero(a)); });
  });
  d.emit(handler, {d.target(0, kU32), d.source(1, d.types[0])});
}

u32 permute(u32 low, u32 high, u32 selectors) {
  u32 result = 0;
  for (u32 i = 0; i < 4; ++i) {
    const u32 selector = selectors >> 4 * i;
    const u32 byte = (u64{high} << 32U | low) >> 8 * (selector & 7U) & 255U;
    result |= ((selector & 8U) != 0 ? (byte >> 7U) * 255 : byte) << 8 * i;
  }
  return result;
}

u32 look_up(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (u32 row = 0; row < 8; ++row) {
    const auto term = [row](u32 bit, u32 value) { return (row & bit) != 0 ? value : ~value; };
    if ((table >> row & 1U) != 0) result |= term(4, a) & term(2, b) & term(1, c);
  }
  return result;
}

}  // namespace

void add_integer_opcodes(Decoder::Opcodes& opcodes) {
  opcodes["add"] = SIMGPU_PLAIN(with_bits, [](T a, T b) { return T(a + b); });
  opcodes["sub"] = SIMGPU_PLAIN(with_bits, [](T a, T b) { return T(a - b); });
  opcodes["neg"] = SIMGPU_PLAIN(with_bits, [](T a) { return T(0 - a); });
  opcodes["abs"] = SIMGPU_PLAIN(with_bits, [](T a) { return a >> (kBits<T> - 1) ? T(0 - a) : a; });
  opcodes["min"] = SIMGPU_PLAIN(with_integer, [](T a, T b) { return a < b ? a : b; });
  opcodes["max"] = SIMGPU_PLAIN(with_integer, [](T a, T b) { return a > b ? a : b; });
  opcodes["div"] = SIMGPU_PLAIN(with_integer, [](T a, T b) { return quotient(a, b); });
  opcodes["rem"] = SIMGPU_PLAIN(with_integer, [](T a, T b) { return T(a - quotient(a, b) * b); });
  opcodes["mul"] = opcodes["mad"] = multiply;
  opcodes["and"] = logic<std::bit_and<>>;
  opcodes["or"] = logic<std::bit_or<>>;
  opcodes["xor"] = logic<std::bit_xor<>>;
  opcodes["not"] = invert;
  opcodes["shl"] = shift<true>;
  opcodes["shr"] = shift<false>;
  opcodes["shf"] = funnel_shift;
  opcodes["bfe"] = extract_field;
  opcodes["bfi"] = insert_field;
  opcodes["popc"] = opcodes["clz"] = count_bits;
  opcodes["prmt"] = [](Decoder& d) {
    emit_plain(d, lanewise([](u32 a, u32 b, u32 c) { return permute(a, b, c); }));
  };
  opcodes["lop3"] = [](Decoder& d) {
    emit_plain(d, lanewise([](u32 a, u32 b, u32 c, u32 table) { return look_up(a, b, c, table); }));
  };
}

}  // namespace simgpu::ptx
