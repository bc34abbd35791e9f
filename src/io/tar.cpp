#include "lockstep/io/tar.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <exception>
#include <memory>

#include <archive.h>
#include <archive_entry.h>

#include "lockstep/base/error.hpp"

namespace lockstep::io {
namespace {

using namespace std::string_view_literals;

constexpr Index kMaxPadding = Index{1} << 20U;

/// Hands libarchive one header's bytes at a time, so that it skips the members and reads none.
struct TarSource {
  const InputFile* file;
  TarMember part;
  Index at = 0;
  bool exhausted = false;
  /// No exception may pass through the library.
  std::exception_ptr error;
  std::array<std::byte, 512> block{};

  static la_ssize_t read(archive* /*reader*/, void* self, const void** bytes) {
    TarSource& source = *static_cast<TarSource*>(self);
    const Index size = std::min(std::ssize(source.block), source.part.size - source.at);
    try {
      source.file->read(source.part.offset + source.at, std::span(source.block).first(size));
    } catch (...) {
      source.error = std::current_exception();
      return ARCHIVE_FATAL;
    }
    *bytes = source.block.data();
    source.at += size;
    source.exhausted = size == 0;
    return size;
  }

  static la_int64_t skip(archive* /*reader*/, void* self, la_int64_t wanted) {
    TarSource& source = *static_cast<TarSource*>(self);
    const Index size = std::min(wanted, source.part.size - source.at);
    source.at += size;
    return size;
  }

  bool is_compressed() const {
    constexpr std::array kMagics{"\x1F\x8B"sv, "BZh9"sv, "\xFD\x37zXZ"sv, "\x28\xB5\x2F\xFD"sv};
    std::string head(std::min<Index>(part.size, 8), '\0');
    file->read(part.offset, std::as_writable_bytes(std::span(head)));
    return std::ranges::any_of(kMagics, [&](auto magic) { return head.starts_with(magic); });
  }
};

std::string without_dot(const char* path) {
  std::string_view rest = path != nullptr ? path : "";
  while (rest.starts_with("./")) rest.remove_prefix(2);
  return std::string(rest);
}

/// `stored` is where the entry's bytes lie in the file, with their padding.
void add_entry(archive_entry* entry, Range stored, TarIndex& index) {
  if (archive_entry_filetype(entry) == AE_IFDIR) return;
  const char* link = archive_entry_hardlink(entry);
  const Index size = archive_entry_size(entry);  // A sparse file's includes its holes.
  const bool plain = archive_entry_filetype(entry) == AE_IFREG && link == nullptr &&
                     archive_entry_sparse_count(entry) == 0 && size >= 0 && size <= stored.size();
  TarMember member{stored.begin, plain ? size : 0, plain};
  if (link != nullptr && index.contains(without_dot(link))) member = index[without_dot(link)];
  index[without_dot(archive_entry_pathname(entry))] = member;
}

}  // namespace

TarIndex index_tar(const InputFile& file, const TarMember& archive, const std::string& name,
                   const std::function<void()>& advance) {
  TarSource source{&file, archive};
  if (source.is_compressed()) {
    throw BadInput("{} is compressed; decompress it to a plain tar file", name);
  }
  const std::unique_ptr<::archive, int (*)(::archive*)> owner(archive_read_new(),
                                                              archive_read_free);
  ::archive* reader = owner.get();
  archive_read_support_format_tar(reader);
  int status =
      archive_read_open2(reader, &source, nullptr, TarSource::read, TarSource::skip, nullptr);
  TarIndex index;
  Index header = 0;
  while (status == ARCHIVE_OK) {
    archive_entry* entry = nullptr;
    status = archive_read_next_header(reader, &entry);
    header = archive_read_header_position(reader);
    // A name that the locale cannot spell draws a warning, and keeps its bytes.
    if (status == ARCHIVE_WARN && archive_errno(reader) == EILSEQ) status = ARCHIVE_OK;
    if (status != ARCHIVE_OK) break;
    const Index begin = archive.offset + archive_filter_bytes(reader, 0);
    status = archive_read_data_skip(reader);
    add_entry(entry, {begin, archive.offset + archive_filter_bytes(reader, 0)}, index);
    advance();
  }

  if (source.error) std::rethrow_exception(source.error);
  // libarchive takes a cut between two members for the end.
  if (status == ARCHIVE_EOF ? header == archive.size : source.exhausted) {
    throw BadInput("{} is truncated, at {} bytes; fetch it again", name, archive.size);
  }
  if (status != ARCHIVE_EOF) {
    throw BadInput("{} is no tar file, or is damaged at byte {}; fetch it again", name, header);
  }
  // Download managers fill what they have not fetched with zeros, which read as the end.
  if (archive.size - source.at > kMaxPadding) {
    throw BadInput("{} is damaged: its contents end at byte {} of {}; fetch it again", name, header,
                   archive.size);
  }
  return index;
}

}  // namespace lockstep::io
