#pragma once

#include <functional>
#include <map>
#include <string>

#include "lockstep/base/shape.hpp"
#include "lockstep/io/files.hpp"

namespace lockstep::io {

/// Where a file lies in a tar file.
struct TarMember {
  Index offset = 0;
  Index size = 0;
  /// False for what has no bytes of its own there: a symbolic link, a sparse file, a device.
  bool plain = true;
};

/// By path, without a leading "./". Folders are left out; of two equal paths, the later counts.
using TarIndex = std::map<std::string, TarMember>;

/// Reads only the headers of the uncompressed ustar, GNU or pax archive at `archive` in `file`: the
/// whole file, or a member of an outer archive. Offsets count from the start of `file`. Throws
/// BadInput, beginning with `name`. `advance` is called for each member.
TarIndex index_tar(const InputFile& file, const TarMember& archive, const std::string& name,
                   const std::function<void()>& advance);

}  // namespace lockstep::io
