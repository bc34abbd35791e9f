// Moves, selections, comparisons and conversions.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include "simgpu/core/half.hpp"
#include "simgpu/core/report.hpp"
#include "simgpu/ptx/floats.hpp"

namespace simgpu::ptx {
namespace {

void read_timer(Warp& warp, const Instruction& instruction, Mask lanes) {
  const auto now = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch());
  for_lanes(lanes, [&](int lane) { warp.at<u64>(instruction.slots[0])[lane] = now.count(); });
}

void pack(Decoder& d, Type whole, const std::vector<std::string>& parts) {
  const Type part{Type::bits, whole.size / static_cast<int>(parts.size())};
  Slot packed = d.constant(0, true);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    packed = d.compute([](u64 sum, u32 a, u32 at) { return sum | u64{a} << at; }, packed,
                       d.source(parts[i], part), d.constant(i * part.size));
  }
  d.copy(d.target(0, whole),
         whole.wide() ? packed : d.compute([](u64 a) { return static_cast<u32>(a); }, packed),
         whole);
}

void unpack(Decoder& d, Type whole, const std::vector<std::string>& parts) {
  const Type part{Type::bits, whole.size / static_cast<int>(parts.size())};
  const Handler handler = with_bits(
      whole, []<class T>(T) { return lanewise([](T a, u32 at) { return u32(a >> at); }); });
  for (std::size_t i = 0; i < parts.size(); ++i) {
    d.emit(handler, {d.target(parts[i], part), d.source(1, whole), d.constant(i * part.size)});
  }
}

void move(Decoder& d) {
  const Type type = d.types.at(0);
  const std::string& from = d.operands.at(1);
  if (d.operands[0].starts_with('{')) return unpack(d, type, elements_of(d.operands[0]));
  if (from.starts_with('{')) return pack(d, type, elements_of(from));
  if (from == "%globaltimer" || from == "%clock64") {
    d.emit(read_timer, {d.target(0, kB64)});
  } else {
    d.copy(d.target(0, type), d.source(1, type), type);
  }
}

void select(Decoder& d) {
  const Type type = d.types.at(0);
  d.emit(with_bits(type,
                   []<class T>(T) {
                     return lanewise([](T a, T b, bool first) { return first ? a : b; });
                   }),
         {d.target(0, type), d.source(1, type), d.source(2, type), d.source(3, kPredicate)});
}

/// The outcomes of a comparison, as bits of a set.
constexpr u32 kLess = 1;
constexpr u32 kEqual = 2;
constexpr u32 kGreater = 4;
constexpr u32 kUnordered = 8;

template <class T>
u32 outcome_of(T a, T b) {
  if (a < b) return kLess;
  if (a == b) return kEqual;
  return a > b ? kGreater : kUnordered;
}

/// The outcomes for which the statement's comparison is true.
u32 accepted_outcomes(Decoder& d) {
  const int found = d.take_any(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (found >= 0) return found + 1;
  const int unsigned_form = d.take_any({"lo", "ls", "hi", "hs"});
  if (unsigned_form < 0) d.refuse();
  return std::array<u32, 4>{kLess, kLess | kEqual, kGreater, kGreater | kEqual}[unsigned_form];
}

void compare(Decoder& d) {
  const Type type = d.types.at(0);
  if (type.is_float() && (type.size < 32 || type.pair)) d.refuse();
  const auto for_type = []<class T>(T) {
    return lanewise([](T a, T b, u32 accepted) { return (accepted & outcome_of(a, b)) != 0; });
  };
  Slot a = d.source(1, type);
  Slot b = d.source(2, type);
  if (d.take("ftz")) {
    a = flushed(d, a);
    b = flushed(d, b);
  }
  const int combination = d.take_any({"and", "or", "xor"});
  const Slot result = combination < 0 ? d.target(0, kPredicate) : d.temporary();
  d.emit(type.is_float() ? with_float(type, for_type) : with_integer(type, for_type),
         {result, a, b, d.constant(accepted_outcomes(d))});
  if (combination < 0) return;
  const std::array combiners{lanewise([](bool p, bool q) { return p && q; }),
                             lanewise([](bool p, bool q) { return p || q; }),
                             lanewise([](bool p, bool q) { return p != q; })};
  d.emit(combiners[combination], {d.target(0, kPredicate), result, d.source(3, kPredicate)});
}

template <class To, class From>
To clamped(From a) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(a))
    return sizeof(To) == 8 || sizeof(From) == 8 ? To(To{1} << (8 * sizeof(To) - 1)) : 0;
  if (a >= From(Limits::max())) return Limits::max();
  return a <= From(Limits::min()) ? Limits::min() : To(a);
}

/// `mode` counts through `.rni`, `.rzi`, `.rmi` and `.rpi`.
Slot to_whole_number(Decoder& d, Slot value, Type type, int mode) {
  const Handler handler = with_float(type, [mode]<class T>(T) {
    const std::array roundings{lanewise([](T a) { return std::nearbyint(a); }),
                               lanewise([](T a) { return std::trunc(a); }),
                               lanewise([](T a) { return std::floor(a); }),
                               lanewise([](T a) { return std::ceil(a); })};
    return roundings[mode];
  });
  return d.emit(handler, {d.temporary(), value}).slots[0];
}

Slot to_16_bits(Decoder& d, Slot value, Type type) {
  return type.kind == Type::bfloat ? d.compute([](float a) { return to_bf16(a); }, value)
                                   : d.compute([](float a) { return to_f16(a); }, value);
}

Slot from_16_bits(Decoder& d, Slot value, Type type) {
  return type.kind == Type::bfloat ? d.compute([](u32 a) { return from_bf16(a); }, value)
                                   : d.compute([](u32 a) { return from_f16(a); }, value);
}

void convert_to_16_bits(Decoder& d, Type to, Type from) {
  if (from != kF32 || !d.take("rn")) d.refuse();
  Slot result = to_16_bits(d, d.source(1, from), to);
  if (to.pair) {
    result = d.compute([](u32 high, u32 low) { return high << 16U | low; }, result,
                       to_16_bits(d, d.source(2, from), to));
  }
  d.copy(d.target(0, kB32), result, kB32);
}

Handler converter(Type to, Type from) {
  const auto for_source = [&]<class From>(From) {
    const auto for_target = []<class To>(To) {
      if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
        return lanewise([](From a) { return clamped<To>(a); });
      } else {
        return lanewise([](From a) { return static_cast<To>(a); });
      }
    };
    return to.is_float() ? with_float(to, for_target) : with_integer(to, for_target);
  };
  return from.is_float() ? with_float(from, for_source) : with_integer(from, for_source);
}

/// Into the range of an integer type of under 32 bits.
Slot clamped_to_narrow(Decoder& d, Slot value, Type type) {
  if (type.kind == Type::signed_integer) {
    return d.compute([](s32 a, s32 top) { return std::clamp(a, ~top, top); }, value,
                     d.constant((1U << (type.size - 1)) - 1));
  }
  return d.compute([](u32 a, u32 top) { return std::min(a, top); }, value,
                   d.constant((1U << type.size) - 1));
}

void convert(Decoder& d) {
  const Type to = d.types.at(0);
  Type from = d.types.at(1);
  if (to.is_float() && (to.size == 16 || to.pair)) return convert_to_16_bits(d, to, from);
  Slot value = d.source(1, from);
  if (from.is_float() && from.size == 16) {
    value = from_16_bits(d, value, from);
    from = kF32;
  }
  const bool flushes = d.take("ftz");
  if (flushes && from == kF32) value = flushed(d, value);
  if (const int mode = d.take_any({"rni", "rzi", "rmi", "rpi"}); mode >= 0) {
    value = to_whole_number(d, value, from, mode);
  }
  const bool float_to_integer = from.is_float() && !to.is_float();
  const bool saturates = (to == kF32 || float_to_integer) && d.take("sat");
  if (to.size >= 32 && !(to == kF32 && (flushes || saturates))) {
    return emit_rounded(d, converter(to, from), {d.target(0, to), value});
  }
  Slot result = d.temporary();
  emit_rounded(d, converter(to, from), {result, value});
  if (to == kF32 && flushes) result = flushed(d, result);
  if (to == kF32 && saturates) result = saturated(d, result);
  if (float_to_integer) result = clamped_to_narrow(d, result, to);
  d.copy(d.target(0, to), d.extended(result, to), kB32);
}

void trap(Decoder& d) {
  d.emit([](Warp&, const Instruction&, Mask) { fail(cudaErrorLaunchFailure, "a trap"); }, {});
}

}  // namespace

void add_move_opcodes(Decoder::Opcodes& opcodes) {
  opcodes["mov"] = move;
  opcodes["selp"] = select;
  opcodes["setp"] = compare;
  opcodes["cvt"] = convert;
  opcodes["trap"] = trap;
}

}  // namespace simgpu::ptx
