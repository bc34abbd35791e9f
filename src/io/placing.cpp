#include "io/placing.hpp"

#include <cerrno>
#include <string>
#include <system_error>

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lockstep/base/error.hpp"
#include "lockstep/io/files.hpp"

namespace lockstep::io {
namespace {

namespace fs = std::filesystem;

/// Without its list, the mode of a file that has one would grant its group too much.
void copy_access_list(const fs::path& from, const fs::path& to) {
  constexpr const char* kName = "system.posix_acl_access";
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = ::getxattr(from.c_str(), kName, list.data(), list.size());
  size > 0 ? ::setxattr(to.c_str(), kName, list.data(), size, 0) : ::removexattr(to.c_str(), kName);
}

/// False if `from` is no file. A file system without permissions refuses all of this, harmlessly.
bool copy_permissions(const fs::path& from, const fs::path& to, mode_t added) {
  struct stat status{};
  if (::stat(from.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  mode_t mode = (status.st_mode & ACCESSPERMS) | added;
  // What one group was allowed is not for another.
  if (::chown(to.c_str(), static_cast<uid_t>(-1), status.st_gid) != 0) {
    mode &= ~S_IRWXG | (mode & S_IRWXO) << 3U;
  }
  copy_access_list(from, to);
  ::chmod(to.c_str(), mode);
  return true;
}

}  // namespace

void throw_unwritable(const fs::path& path, int error) {
  const std::string cause = std::generic_category().message(error);
  if (error == ENOSPC || error == EDQUOT) {
    throw Failure("cannot write {}: the disk is full ({}). Free some space and run again",
                  path.string(), cause);
  }
  throw Failure("cannot write {}: {}", path.string(), cause);
}

void inherit_permissions(const fs::path& file, const fs::path& replaced, const fs::path& like) {
  if (!copy_permissions(replaced, file, 0)) copy_permissions(like, file, S_IWUSR);
}

void sync_folder(const fs::path& folder) {
  const Descriptor descriptor(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (descriptor.get() >= 0) ::fsync(descriptor.get());
}

}  // namespace lockstep::io
