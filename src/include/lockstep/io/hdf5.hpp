#pragma once

// HDF5 files that h5py and h5dump open as usual. The library never touches the disk: a file is
// built in memory and written through an AtomicFile, behind a user block that holds its checksum,
// and that checksum header is verified before the library parses a byte. So no lock is taken, a
// full disk is an ordinary Failure, and equal calls give equal bytes. Threads may use separate
// objects freely, and share a reader.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "lockstep/base/tensor.hpp"
#include "lockstep/io/files.hpp"

namespace lockstep::io {

using Attribute = std::variant<std::string, std::int64_t, double, bool>;

/// Unsigned 64-bit numbers, such as checksums, are stored as the signed ones with the same bits.
template <class T>
concept ArrayElement = std::same_as<T, float> || std::same_as<T, double> ||
                       std::same_as<T, std::uint8_t> || std::same_as<T, std::int32_t> ||
                       std::same_as<T, std::int64_t> || std::same_as<T, std::uint64_t>;

template <ArrayElement T>
constexpr DType stored_dtype() {
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::f32 : DType::f64;
  if (sizeof(T) == 1) return DType::u8;
  return sizeof(T) == 4 ? DType::i32 : DType::i64;
}

/// Names are paths such as "train/loss", whose groups are made on demand. The root is "/".
class Hdf5Writer {
 public:
  Hdf5Writer();
  ~Hdf5Writer();
  Hdf5Writer(Hdf5Writer&&) noexcept;
  Hdf5Writer& operator=(Hdf5Writer&&) noexcept;

  void write(const std::string& name, const Tensor& tensor) {
    write(name, tensor.dtype, tensor.shape, tensor.bytes);
  }
  template <ArrayElement T>
  void write(const std::string& name, const std::vector<T>& values) {
    write(name, stored_dtype<T>(), {std::ssize(values)}, std::as_bytes(std::span(values)));
  }
  void write(const std::string& name, const std::vector<std::string>& strings);
  void write(const std::string& name, DType dtype, const Shape& shape,
             std::span<const std::byte> bytes);

  /// Replaces an earlier value. If `object` does not exist, it becomes a group.
  void set_attribute(const std::string& object, const std::string& name, const Attribute& value);

  /// Writes the file behind its checksum header, through an AtomicFile.
  void save(const std::filesystem::path& path, const std::filesystem::path& previous = {},
            const std::filesystem::path& like = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Bytes of a file.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// A snapshot of a file, but for bulk data such as a shard's images: the checksum header skips
/// those, so that opening the file does not read them. Whatever is missing, or of another type than
/// was asked for, is a BadInput that names the file.
class Hdf5Reader {
 public:
  /// Throws BadInput, saying that the file "is damaged", unless it is as Hdf5Writer left it.
  explicit Hdf5Reader(const std::filesystem::path& path);
  ~Hdf5Reader();
  Hdf5Reader(Hdf5Reader&&) noexcept;
  Hdf5Reader& operator=(Hdf5Reader&&) noexcept;

  /// Whether `name` is a dataset or a group.
  bool contains(const std::string& name) const;
  /// The datasets at any depth below `group`, relative to it and sorted. None if it is missing.
  std::vector<std::string> datasets(const std::string& group = "/") const;

  Tensor read(const std::string& name) const;
  /// The elements of a dataset of any shape, converted to T.
  template <ArrayElement T>
  std::vector<T> read_array(const std::string& name) const {
    const Tensor tensor = read_as(name, stored_dtype<T>());
    return {tensor.as<T>().begin(), tensor.as<T>().end()};
  }
  std::vector<std::string> read_strings(const std::string& name) const;

  bool has_attribute(const std::string& object, const std::string& name) const;
  /// Sorted.
  std::vector<std::string> attribute_names(const std::string& object) const;
  Attribute attribute(const std::string& object, const std::string& name) const;
  /// T is std::string, std::int64_t, double or bool.
  template <class T>
  T attribute(const std::string& object, const std::string& name) const {
    return std::get<T>(attribute_like(object, name, T{}));
  }

  /// Where a dataset's elements lie in `file()`.
  Extent extent(const std::string& name) const;
  /// The very file that was verified, even if another has taken its name since. Keep this, and not
  /// the reader, to read bulk data.
  std::shared_ptr<const InputFile> file() const;

 private:
  Tensor read_as(const std::string& name, DType dtype) const;
  Attribute attribute_like(const std::string& object, const std::string& name,
                           const Attribute& example) const;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::io
