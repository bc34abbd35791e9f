// Arithmetic in fp32 and fp64. `.approx` forms are computed exactly, so their last bits may differ
// from a GPU's.

#include <algorithm>
#include <cfenv>
#include <cmath>

#include "simgpu/ptx/floats.hpp"

namespace simgpu::ptx {
namespace {

void emit_arithmetic(Decoder& d, Handler handler) {
  const Type type = d.types.at(0);
  if (type.size < 32 || type.pair) d.refuse();
  d.take_any({"approx", "full"});
  const bool flushes = d.take("ftz") && type == kF32;
  const bool saturates = d.take("sat");
  std::vector<Slot> slots{flushes || saturates ? d.temporary() : d.target(0, type)};
  for (std::size_t i = 1; i < d.operands.size(); ++i) {
    slots.push_back(flushes ? flushed(d, d.source(i, type)) : d.source(i, type));
  }
  emit_rounded(d, handler, slots);
  if (!flushes && !saturates) return;
  const Slot result = flushes ? flushed(d, slots[0]) : slots[0];
  d.copy(d.target(0, type), saturates ? saturated(d, result) : result, type);
}

#define SIMGPU_FLOAT(...)                                                                         \
  [](Decoder& d) {                                                                                \
    emit_arithmetic(d,                                                                            \
                    with_float(d.types.at(0), []<class T>(T) { return lanewise(__VA_ARGS__); })); \
  }

/// A NaN loses, and -0 is below +0.
template <class T>
T lesser(T a, T b) {
  return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b;
}

void set_rounding(Warp&, const Instruction& instruction, Mask) {
  std::fesetround(static_cast<int>(instruction.number));
}

}  // namespace

Slot flushed(Decoder& d, Slot value) {
  return d.compute([](u32 a) { return (a & 0x7f800000U) == 0 ? a & 0x80000000U : a; }, value);
}

Slot saturated(Decoder& d, Slot value) {
  return d.compute([](float a) { return a > 0 ? std::min(a, 1.0F) : 0.0F; }, value);
}

void emit_rounded(Decoder& d, Handler handler, std::vector<Slot> slots) {
  const int mode = d.take_any({"rn", "rz", "rm", "rp"});
  if (mode > 0)
    d.emit(set_rounding, {}).number = std::array{FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD}[mode - 1];
  d.emit(handler, std::move(slots));
  if (mode > 0) d.emit(set_rounding, {}).number = FE_TONEAREST;
}

void add_float_opcodes(Decoder::Opcodes& opcodes) {
  opcodes["add"] = SIMGPU_FLOAT([](T a, T b) { return a + b; });
  opcodes["sub"] = SIMGPU_FLOAT([](T a, T b) { return a - b; });
  opcodes["mul"] = SIMGPU_FLOAT([](T a, T b) { return a * b; });
  opcodes["div"] = SIMGPU_FLOAT([](T a, T b) { return a / b; });
  opcodes["fma"] = opcodes["mad"] = SIMGPU_FLOAT([](T a, T b, T c) { return std::fma(a, b, c); });
  opcodes["neg"] = SIMGPU_FLOAT([](T a) { return -a; });
  opcodes["abs"] = SIMGPU_FLOAT([](T a) { return std::abs(a); });
  opcodes["min"] = SIMGPU_FLOAT([](T a, T b) { return lesser(a, b); });
  opcodes["max"] = SIMGPU_FLOAT([](T a, T b) { return -lesser(-a, -b); });
  opcodes["copysign"] = SIMGPU_FLOAT([](T sign, T a) { return std::copysign(a, sign); });
  opcodes["rcp"] = SIMGPU_FLOAT([](T a) { return 1 / a; });
  opcodes["sqrt"] = SIMGPU_FLOAT([](T a) { return std::sqrt(a); });
  opcodes["rsqrt"] = SIMGPU_FLOAT([](T a) { return T(1 / std::sqrt(double{a})); });
  opcodes["ex2"] = SIMGPU_FLOAT([](T a) { return std::exp2(a); });
  opcodes["lg2"] = SIMGPU_FLOAT([](T a) { return std::log2(a); });
  opcodes["sin"] = SIMGPU_FLOAT([](T a) { return std::sin(a); });
  opcodes["cos"] = SIMGPU_FLOAT([](T a) { return std::cos(a); });
  opcodes["tanh"] = SIMGPU_FLOAT([](T a) { return std::tanh(a); });
}

}  // namespace simgpu::ptx
