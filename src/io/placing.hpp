#pragma once

#include <filesystem>

// What it takes to put a finished file in its place.

namespace lockstep::io {

/// Throws the Failure for `error`, a value of errno.
[[noreturn]] void throw_unwritable(const std::filesystem::path& path, int error);

/// Gives `file` the mode, group and access list of the file that it will replace. Where there is
/// none it takes those of `like`, if that exists, and stays writable.
void inherit_permissions(const std::filesystem::path& file, const std::filesystem::path& replaced,
                         const std::filesystem::path& like);

/// Makes the renames in `folder` last, on the file systems that can.
void sync_folder(const std::filesystem::path& folder);

}  // namespace lockstep::io
