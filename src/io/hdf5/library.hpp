#pragma once

#include <mutex>
#include <string>
#include <utility>

#include <hdf5.h>

#include "lockstep/base/shape.hpp"

namespace lockstep::io::hdf5 {

/// Held around every use of the library, which may have been built without thread safety.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock();

/// Throws the library's last error as a Failure.
[[noreturn]] void throw_last_error();

/// Passes on what a call returned, unless that reports an error.
template <class Result>
Result check(Result result) {
  if (result < 0) throw_last_error();
  return result;
}

/// Owns an identifier of any kind.
class Handle {
 public:
  Handle() = default;
  explicit Handle(hid_t id) : id_(check(id)) {}
  ~Handle();
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }

  hid_t operator*() const { return id_; }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

Handle number_type(DType dtype);
/// Variable-length UTF-8.
Handle string_type();
/// The enumeration that h5py reads as a bool.
Handle bool_type();

/// Access properties for a file that exists only in memory.
Handle in_memory_access();
/// A new name for a file in memory. The library takes files of one name to be one file.
std::string in_memory_name();

bool exists(hid_t file, const std::string& name);

}  // namespace lockstep::io::hdf5
