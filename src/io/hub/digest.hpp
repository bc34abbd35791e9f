#pragma once

#include <string>

#include "lockstep/io/files.hpp"

namespace lockstep::io::hub {

/// What is known of a file's hash.
struct Digest {
  enum class Kind { sha256, git_blob };

  /// The hash's first hexadecimal digits, or all of them. Empty if nothing is known.
  std::string start;
  Kind kind = Kind::sha256;

  /// The hub's ETag is the SHA-256 of a large file, and git's name for a small one.
  static Digest of_etag(const std::string& etag);
  /// By PyTorch's convention, resnet50-19c8e357.pth has a SHA-256 that starts so.
  static Digest in_name(const std::filesystem::path& name);

  /// Whether the file's hash begins with `start`, which is true if nothing is known.
  bool fits(const InputFile& file) const;
};

}  // namespace lockstep::io::hub
