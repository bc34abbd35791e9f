// Loads, stores, atomics and address spaces.

#include <algorithm>

#include "simgpu/ptx/access.hpp"
#include "simgpu/ptx/access_counts.hpp"

namespace simgpu::ptx {
namespace {

template <class T>
using InRegister = std::conditional_t<sizeof(T) == 8, u64, u32>;

/// Slots: the N values, then the address.
template <class T, int N>
void load(Warp& warp, const Instruction& in, Mask lanes) {
  Access access(warp, in.space);
  const u64* addresses = warp.at<u64>(in.slots[N]);
  std::array<InRegister<T>*, N> registers;
  for (int i = 0; i < N; ++i) registers[i] = warp.at<InRegister<T>>(in.slots[i]);
  const int first = std::countr_zero(lanes);
  if (in.space == Space::param && lanes == kAllLanes &&
      std::count(addresses, addresses + kLanes, addresses[first]) == kLanes) {
    const auto* values =
        reinterpret_cast<const T*>(access.read(first, addresses[first] + in.number, N * sizeof(T)));
    for (int i = 0; i < N; ++i) std::fill_n(registers[i], kLanes, values[i]);
    return;
  }
  for_lanes(lanes, [&](int lane) {
    const auto* values =
        reinterpret_cast<const T*>(access.read(lane, addresses[lane] + in.number, N * sizeof(T)));
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): ld.s8 extends the sign.
    for (int i = 0; i < N; ++i) registers[i][lane] = values[i];
  });
}

template <class T, int N>
void store(Warp& warp, const Instruction& in, Mask lanes) {
  Access access(warp, in.space);
  const u64* addresses = warp.at<u64>(in.slots[N]);
  T values[kLanes][N];
  const std::byte* stored[kLanes];
  for_lanes(lanes, [&](int lane) {
    for (int i = 0; i < N; ++i) values[lane][i] = warp.at<InRegister<T>>(in.slots[i])[lane];
    stored[lane] = access.write(lane, addresses[lane] + in.number, values[lane], N * sizeof(T));
  });
  for_lanes(lanes, [&](int lane) {
    if (std::memcmp(stored[lane], values[lane], N * sizeof(T)) != 0) {
      access.race(lane, addresses[lane] + in.number, "writes where another of its warp writes");
    }
  });
}

void load_volatile_word(Warp& warp, const Instruction& in, Mask lanes) {
  Access access(warp, in.space);
  for_lanes(lanes, [&](int lane) {
    const Address address = warp.at<u64>(in.slots[1])[lane] + in.number;
    std::memcpy(warp.at<u64>(in.slots[0]) + lane, access.peek(lane, address, 8), 8);
  });
}

/// ld.global.nc promises that nothing changes the data while the kernel lives, so ptxas may move it
/// ahead of griddepcontrol.wait.
void check_non_coherent(Warp& warp, const Instruction& in, Mask lanes) {
  if (!warp.grid->dependent) return;
  const Address address = warp.at<u64>(in.slots[0])[std::countr_zero(lanes)] + in.number;
  if (allocation_of(address, 1).is_table) return;
  fail(cudaErrorLaunchFailure,
       "race with the kernel before: a dependent launch has a non-coherent load, as from __ldg or "
       "a const __restrict__ pointer");
}

template <class T>
Handler mover(bool stores, std::size_t count) {
  if (count == 1) return stores ? store<T, 1> : load<T, 1>;
  if (count == 2) return stores ? store<T, 2> : load<T, 2>;
  if constexpr (sizeof(T) < 8) return stores ? store<T, 4> : load<T, 4>;
  return nullptr;
}

Space space_of(Decoder& d) {
  if (d.take_any({"global", "const"}) >= 0) return Space::global;
  if (d.take_any({"shared", "shared::cta"}) >= 0) return Space::shared;
  if (d.take("local")) return Space::local;
  return d.take("param") ? Space::param : Space::generic;
}

/// One piece of work runs at a time, so caches and the order of memory have no effect.
void ignore_hints(Decoder& d) {
  while (d.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "volatile", "relaxed", "acquire",
                     "release", "acq_rel", "sc", "cta", "gpu", "gl", "sys", "L2::128B"}) >= 0) {
  }
}

void load_or_store(Decoder& d) {
  const bool stores = d.opcode == "st";
  const Type type = d.types.at(0);
  const bool is_volatile = d.take("volatile");
  const bool non_coherent = d.take("nc");
  ignore_hints(d);
  d.take_any({"v2", "v4"});
  const std::string& address = d.operands.at(stores ? 0 : 1);
  const std::string& values = d.operands.at(stores ? 1 : 0);
  const Place place = d.place(address, space_of(d));
  std::vector<Slot> slots;
  for (const std::string& value : elements_of(values)) {
    slots.push_back(stores ? d.source(value, type.wide() ? kB64 : kB32) : d.target(value, type));
  }
  const std::size_t count = slots.size();
  const bool extends = type.kind == Type::signed_integer;
  Handler handler = type.wide() ? mover<u64>(stores, count) : mover<u32>(stores, count);
  if (type.size == 8)
    handler = extends ? mover<std::int8_t>(stores, count) : mover<std::uint8_t>(stores, count);
  if (type.size == 16)
    handler = extends ? mover<std::int16_t>(stores, count) : mover<std::uint16_t>(stores, count);
  if (is_volatile && !stores && type.wide() && count == 1) handler = load_volatile_word;
  if (handler == nullptr || count > 4) d.refuse();
  slots.push_back(place.base);
  if (non_coherent) d.emit(check_non_coherent, {place.base}).number = place.offset;
  emit_access_count(d, place, d.constant(count * type.size / 8));
  Instruction& instruction = d.emit(handler, slots);
  instruction.space = place.space;
  instruction.number = place.offset;
}

enum class Atomic { add, exch, min, max, bit_and, bit_or, bit_xor, cas };

template <class T>
T updated(Atomic operation, T old, T a, T b) {
  if (operation == Atomic::add) return old + a;
  if (operation == Atomic::min) return std::min(old, a);
  if (operation == Atomic::max) return std::max(old, a);
  if constexpr (std::is_integral_v<T>) {
    if (operation == Atomic::bit_and) return old & a;
    if (operation == Atomic::bit_or) return old | a;
    if (operation == Atomic::bit_xor) return old ^ a;
    if (operation == Atomic::cas) return old == a ? b : old;
  }
  return a;
}

/// Slots: the old value, the address, two operands and the operation.
template <class T>
void update(Warp& warp, const Instruction& in, Mask lanes) {
  Access access(warp, in.space);
  const auto operation = static_cast<Atomic>(*warp.at<u32>(in.slots[4]));
  for_lanes(std::rotr(lanes, warp.first_atomic_lane), [&](int turn) {
    const int lane = (turn + warp.first_atomic_lane) % kLanes;
    T& value = *reinterpret_cast<T*>(
        access.atomic(lane, warp.at<u64>(in.slots[1])[lane] + in.number, sizeof(T)));
    const T result =
        updated(operation, value, warp.at<T>(in.slots[2])[lane], warp.at<T>(in.slots[3])[lane]);
    warp.at<T>(in.slots[0])[lane] = std::exchange(value, result);
  });
}

void atomic(Decoder& d) {
  const Type type = d.types.at(0);
  ignore_hints(d);
  const int operation = d.take_any({"add", "exch", "min", "max", "and", "or", "xor", "cas"});
  if (operation < 0 || type.size < 32 || type.pair) d.refuse();
  if (d.opcode == "red") d.operands.insert(d.operands.begin(), "_");
  const Place place = d.place(d.operands.at(1), space_of(d));
  emit_access_count(d, place, d.constant(type.size / 8));
  const auto for_type = []<class T>(T) -> Handler { return update<T>; };
  Instruction& instruction =
      d.emit(type.is_float() ? with_float(type, for_type) : with_integer(type, for_type),
             {d.target(0, type), place.base, d.source(2, type),
              d.source(d.operands.size() - 1, type), d.constant(operation)});
  instruction.space = place.space;
  instruction.number = place.offset;
}

void convert_address(Decoder& d) {
  if (!d.types.at(0).wide()) d.refuse();
  const Address window = window_of(space_of(d));
  d.emit(
      lanewise([](u64 a, u64 b) { return a + b; }),
      {d.target(0, kB64), d.source(1, kB64), d.constant(d.take("to") ? 0 - window : window, true)});
}

/// A kernel runs only after the one before has ended, so letting dependents start has no effect.
void control_dependency(Decoder& d) {
  const int action = d.take_any({"wait", "launch_dependents"});
  if (action < 0) d.refuse();
  if (action == 0)
    d.emit([](Warp& warp, const Instruction&, Mask lanes) { warp.early &= ~lanes; }, {});
}

}  // namespace

void add_memory_opcodes(Decoder::Opcodes& opcodes) {
  opcodes["ld"] = opcodes["st"] = load_or_store;
  opcodes["atom"] = opcodes["red"] = atomic;
  opcodes["cvta"] = convert_address;
  opcodes["griddepcontrol"] = control_dependency;
  opcodes["membar"] = opcodes["fence"] = ignore_hints;
}

}  // namespace simgpu::ptx
