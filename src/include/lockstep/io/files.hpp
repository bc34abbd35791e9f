#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep::io {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

/// A regular file, open for reading from any number of threads.
class InputFile {
 public:
  /// Throws BadInput if `path` is missing, unreadable or not a regular file.
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  /// The file's size when it was opened.
  std::uint64_t size() const { return size_; }

  /// Fills `target` from `offset` on. Throws BadInput, calling the file damaged, if it ends first.
  void read(std::uint64_t offset, std::span<std::byte> target) const;
  /// Asks the system to fetch these bytes into its cache, and does not wait for them.
  void read_ahead(std::uint64_t offset, std::uint64_t size) const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
};

/// The whole file, unchanged. Throws as InputFile does.
std::string read_file(const std::filesystem::path& path);

/// A file that appears under its name complete, or not at all. Errors are Failures; after one, or
/// without `commit`, the folder is as it was.
class AtomicFile {
 public:
  /// Creates the folders above `path`. The file gets the permissions of the one that it replaces,
  /// or else those of `like`, if that exists.
  explicit AtomicFile(std::filesystem::path path, const std::filesystem::path& like = {});
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }

  /// What has been appended, before `commit`. A scratch file needs no commit, and so no sync.
  InputFile read_back() const { return InputFile(temporary_); }

  /// Syncs the file and gives it its name. The file that it replaces is kept as `previous`, if that
  /// is given; at every instant one of the two names holds a complete file.
  void commit(const std::filesystem::path& previous = {});

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  Descriptor descriptor_;
};

/// Replaces `path` through an AtomicFile.
void write_file(const std::filesystem::path& path, std::string_view contents,
                const std::filesystem::path& like = {});

/// Removes the hidden temporaries that killed processes left in `folder`. Call it only while
/// nothing else writes there.
void remove_unfinished_files(const std::filesystem::path& folder);

/// The variable's value, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

/// $XDG_CACHE_HOME, or ~/.cache. Lockstep's own files go in the folder `lockstep` below it.
std::filesystem::path user_cache_dir();

}  // namespace lockstep::io
