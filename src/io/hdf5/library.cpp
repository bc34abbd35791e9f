#include "io/hdf5/library.hpp"

#include <atomic>
#include <cstdint>

#include "lockstep/base/error.hpp"

namespace lockstep::io::hdf5 {
namespace {

Handle half_type(std::size_t exponent_bits) {
  const std::size_t mantissa_bits = 15 - exponent_bits;
  Handle type(H5Tcopy(H5T_IEEE_F32LE));
  check(H5Tset_fields(*type, 15, mantissa_bits, exponent_bits, 0, mantissa_bits));
  check(H5Tset_size(*type, 2));
  check(H5Tset_ebias(*type, (std::size_t{1} << (exponent_bits - 1)) - 1));
  return type;
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex mutex;
  std::unique_lock held(mutex);
  // Nothing is left to flush at exit, and another thread may still be inside the library.
  [[maybe_unused]] static const herr_t once = H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // A setting of each thread.
  return held;
}

void throw_last_error() {
  std::string cause = "unknown error";
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* text) {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return herr_t{0};
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &cause);
  throw Failure("HDF5: {}", cause);
}

Handle::~Handle() {
  if (id_ < 0) return;
  const auto held = lock();
  H5Idec_ref(id_);
}

Handle number_type(DType dtype) {
  switch (dtype) {
    case DType::f32:
      return Handle(H5Tcopy(H5T_NATIVE_FLOAT));
    case DType::bf16:
      return half_type(8);
    case DType::f16:
      return half_type(5);
    case DType::f64:
      return Handle(H5Tcopy(H5T_NATIVE_DOUBLE));
    case DType::i32:
      return Handle(H5Tcopy(H5T_NATIVE_INT32));
    case DType::i64:
      return Handle(H5Tcopy(H5T_NATIVE_INT64));
    case DType::u8:
      return Handle(H5Tcopy(H5T_NATIVE_UINT8));
  }
  throw Failure("HDF5 has no type for {}", to_string(dtype));
}

Handle string_type() {
  Handle type(H5Tcopy(H5T_C_S1));
  check(H5Tset_size(*type, H5T_VARIABLE));
  check(H5Tset_cset(*type, H5T_CSET_UTF8));
  return type;
}

Handle bool_type() {
  Handle type(H5Tenum_create(H5T_NATIVE_INT8));
  for (const bool value : {false, true}) {
    check(H5Tenum_insert(*type, value ? "TRUE" : "FALSE", &value));
  }
  return type;
}

Handle in_memory_access() {
  constexpr std::size_t kGrowth = std::size_t{1} << 20;
  Handle access(H5Pcreate(H5P_FILE_ACCESS));
  check(H5Pset_fapl_core(*access, kGrowth, /*backing_store=*/false));
  return access;
}

// The library looks for the name on disk all the same, so it is one that cannot exist.
std::string in_memory_name() {
  static std::atomic<std::uint64_t> count;
  return fmt::format("/dev/null/{}", count++);
}

// H5Lexists fails, instead of answering, when a group on the way is missing.
bool exists(hid_t file, const std::string& name) {
  return name == "/" || H5Lexists(file, name.c_str(), H5P_DEFAULT) > 0;
}

}  // namespace lockstep::io::hdf5
