#include "lockstep/io/files.hpp"

#include <array>
#include <cerrno>
#include <cstdlib>
#include <random>
#include <system_error>

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lockstep/base/error.hpp"

#include "io/placing.hpp"

namespace lockstep::io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinished = ".unfinished";

std::string reason(int error) {
  return std::generic_category().message(error);
}

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// Random, because processes on several hosts may share the folder.
fs::path temporary_beside(const fs::path& path) {
  std::random_device random;
  return folder_of(path) / fmt::format(".{:08x}{:08x}{}", random(), random(), kUnfinished);
}

// With a hard link `path` never goes missing. Without them, a rename has to do.
void keep_as(const fs::path& path, const fs::path& previous) {
  const fs::path link = temporary_beside(previous);
  const bool linked = ::link(path.c_str(), link.c_str()) == 0;
  const int error = ::rename((linked ? link : path).c_str(), previous.c_str()) == 0 ? 0 : errno;
  // The link outlives the rename if that failed, or if both names were one file already.
  if (linked) ::unlink(link.c_str());
  if (error != 0 && error != ENOENT) throw_unwritable(previous, error);
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

// O_NONBLOCK, so that a named pipe is refused and not waited for.
InputFile::InputFile(fs::path path)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (descriptor_.get() < 0 || ::fstat(descriptor_.get(), &status) != 0) {
    const int error = errno;
    if (error == EMFILE || error == ENFILE) {
      throw Failure("cannot read {}: {}. Raise `ulimit -n`", path_.string(), reason(error));
    }
    throw BadInput("cannot read {}: {}", path_.string(), reason(error));
  }
  if (!S_ISREG(status.st_mode)) {
    throw BadInput("cannot read {}: it is {}", path_.string(),
                   S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  }
  size_ = status.st_size;
}

void InputFile::read(std::uint64_t offset, std::span<std::byte> target) const {
  while (!target.empty()) {
    const ssize_t count =
        ::pread(descriptor_.get(), target.data(), target.size(), static_cast<off_t>(offset));
    if (count < 0) {
      const int error = errno;
      if (error == EINTR) continue;
      throw Failure("cannot read {}: {}", path_.string(), reason(error));
    }
    if (count == 0) {
      throw BadInput("{} is damaged: it ends before byte {}", path_.string(),
                     offset + target.size());
    }
    offset += count;
    target = target.subspan(count);
  }
}

void InputFile::read_ahead(std::uint64_t offset, std::uint64_t size) const {
  if (size == 0) return;  // That would mean all the rest.
  ::posix_fadvise(descriptor_.get(), static_cast<off_t>(offset), static_cast<off_t>(size),
                  POSIX_FADV_WILLNEED);
}

std::string read_file(const fs::path& path) {
  const InputFile file(path);
  std::string bytes(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

AtomicFile::AtomicFile(fs::path path, const fs::path& like)
    : path_(std::move(path)), temporary_(temporary_beside(path_)) {
  std::error_code error;
  fs::create_directories(folder_of(path_), error);
  if (error) throw_unwritable(path_, error.value());
  // Private from the start, if it may have to be.
  const mode_t mode = fs::is_regular_file(path_, error) || fs::exists(like, error) ? 0600 : 0666;
  const int number = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (number < 0) throw_unwritable(path_, errno);
  descriptor_ = Descriptor(number);
  inherit_permissions(temporary_, path_, like);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_.get(), bytes.data(), bytes.size());
    if (count >= 0) {
      bytes = bytes.subspan(count);
    } else if (errno != EINTR) {
      throw_unwritable(path_, errno);
    }
  }
}

void AtomicFile::commit(const fs::path& previous) {
  // Network file systems report a full disk as late as close.
  if (::fsync(descriptor_.get()) != 0 || ::close(descriptor_.release()) != 0) {
    throw_unwritable(path_, errno);
  }
  if (!previous.empty()) keep_as(path_, previous);
  if (::rename(temporary_.c_str(), path_.c_str()) != 0) throw_unwritable(path_, errno);
  temporary_.clear();
  sync_folder(folder_of(path_));
}

void write_file(const fs::path& path, std::string_view contents, const fs::path& like) {
  AtomicFile file(path, like);
  file.append(contents);
  file.commit();
}

void remove_unfinished_files(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') && name.ends_with(kUnfinished)) fs::remove(entry.path(), ignored);
  }
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

fs::path user_cache_dir() {
  // The XDG specification says to ignore a relative path.
  if (const auto cache = environment("XDG_CACHE_HOME"); cache && cache->starts_with('/')) {
    return *cache;
  }
  if (const auto home = environment("HOME")) return fs::path(*home) / ".cache";

  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  ::getpwuid_r(::getuid(), &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) throw Failure("there is no folder for caches: set HOME or XDG_CACHE_HOME");
  return fs::path(found->pw_dir) / ".cache";
}

}  // namespace lockstep::io
