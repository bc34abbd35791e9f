#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>

#include "lockstep/io/hdf5.hpp"

namespace lockstep::io::hdf5 {

/// The smallest user block that HDF5 allows.
inline constexpr std::size_t kChecksumHeaderSize = 512;
inline constexpr std::string_view kChecksumHeaderTitle = "Lockstep HDF5 seal 1\n";

/// The user block to put before `image`: lines of text that give its size, the part of it that is
/// skipped, and the checksum of the rest.
std::string make_checksum_header(std::span<const std::byte> image, Extent skipped);
/// The checksum header of a file image, from what comes before and after its `skipped` bytes.
std::string make_checksum_header(std::span<const std::byte> before, std::uint64_t skipped,
                                 std::span<const std::byte> after);

/// What follows the checksum header in a file.
struct Image {
  /// The skipped part is zeros that take no memory.
  std::unique_ptr<std::byte, void (*)(void*)> bytes{nullptr, std::free};
  std::size_t size = 0;
  Extent skipped;
};

/// Throws BadInput unless the file matches its checksum header.
Image read_checked(const InputFile& file);

}  // namespace lockstep::io::hdf5
