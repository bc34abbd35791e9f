#include "io/hdf5/checksum_header.hpp"

#include <algorithm>
#include <new>
#include <sstream>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"

namespace lockstep::io::hdf5 {
namespace {

[[noreturn]] void throw_damaged(const InputFile& file, std::string_view how) {
  throw BadInput("{} is damaged: {}", file.path().string(), how);
}

// An Image without its bytes, from a checksum header that is plausible for the file.
Image parse_checksum_header(const InputFile& file, const std::string& seal) {
  if (file.size() < kChecksumHeaderSize)
    throw_damaged(file, fmt::format("it has only {} bytes", file.size()));
  if (!seal.starts_with(kChecksumHeaderTitle)) {
    throw BadInput("{} is damaged, or was not written by Lockstep: it does not start with a seal",
                   file.path().string());
  }
  Image image;
  std::string label;
  std::istringstream fields(seal.substr(kChecksumHeaderTitle.size()));
  fields >> label >> image.size >> label >> image.skipped.offset >> image.skipped.size;
  if (!fields || image.size == 0 || image.skipped.offset > image.size ||
      image.skipped.size > image.size - image.skipped.offset) {
    throw_damaged(file, "its seal is unreadable");
  }
  if (image.size != file.size() - kChecksumHeaderSize) {
    throw_damaged(file, fmt::format("it has {} bytes, but {} were written", file.size(),
                                    image.size + kChecksumHeaderSize));
  }
  return image;
}

}  // namespace

std::string make_checksum_header(std::span<const std::byte> image, Extent skipped) {
  return make_checksum_header(image.first(skipped.offset), skipped.size,
                              image.subspan(skipped.offset + skipped.size));
}

std::string make_checksum_header(std::span<const std::byte> before, std::uint64_t skipped,
                                 std::span<const std::byte> after) {
  std::string seal = fmt::format("{}size {}\nskip {} {}\nxxh3 {}\n", kChecksumHeaderTitle,
                                 before.size() + skipped + after.size(), before.size(), skipped,
                                 Hasher().add(before).add(after).hex());
  seal.resize(kChecksumHeaderSize);
  return seal;
}

Image read_checked(const InputFile& file) {
  std::string seal(std::min<std::uint64_t>(kChecksumHeaderSize, file.size()), '\0');
  file.read(0, std::as_writable_bytes(std::span(seal)));
  Image image = parse_checksum_header(file, seal);

  // calloc leaves the pages of a large block untouched.
  image.bytes.reset(static_cast<std::byte*>(std::calloc(image.size, 1)));
  if (!image.bytes) throw std::bad_alloc();
  const std::span bytes(image.bytes.get(), image.size);
  const std::size_t resume = image.skipped.offset + image.skipped.size;
  file.read(kChecksumHeaderSize, bytes.first(image.skipped.offset));
  file.read(kChecksumHeaderSize + resume, bytes.subspan(resume));

  if (make_checksum_header(bytes, image.skipped) != seal) {
    throw_damaged(file, "it has changed since it was written, and its checksum does not match");
  }
  return image;
}

}  // namespace lockstep::io::hdf5
