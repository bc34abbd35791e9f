#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "lockstep/io/hdf5.hpp"

namespace lockstep::io {

/// Datasets that grow row by row, and may outgrow memory: they wait on the disk. In the finished
/// file they are contiguous, and its checksum header skips them, so that opening it does not read
/// them.
class Hdf5Columns {
 public:
  /// `scratch` is an empty folder, which the caller removes.
  explicit Hdf5Columns(std::filesystem::path scratch) : scratch_(std::move(scratch)) {}

  /// The first call for `name`, even without values, makes it a dataset of rows of shape `row`.
  template <ArrayElement T>
  void append(const std::string& name, std::span<const T> values, const Shape& row = {}) {
    append(name, stored_dtype<T>(), row, std::as_bytes(values));
  }

  void append(const std::string& name, std::span<const std::byte> bytes) {
    append(name, DType::u8, {}, bytes);
  }

  /// Writes `path` as Hdf5Writer::save does, with what `rest` holds and the columns. Once only.
  void save(Hdf5Writer& rest, const std::filesystem::path& path);

 private:
  struct Column {
    DType dtype = DType::f32;
    Shape row;
    std::unique_ptr<AtomicFile> file;
    std::uint64_t bytes = 0;
  };

  void append(const std::string& name, DType dtype, const Shape& row,
              std::span<const std::byte> bytes);
  /// Makes room in `file`, and gives the columns that are not empty by their offsets in it.
  std::map<std::uint64_t, Column*> reserve(const std::filesystem::path& file);

  std::filesystem::path scratch_;
  std::map<std::string, Column> columns_;
};

}  // namespace lockstep::io
