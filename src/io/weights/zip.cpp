#include "io/weights/zip.hpp"

#include <limits>

#define ZLIB_CONST
#include <zlib.h>

#include "io/weights/arrays.hpp"
#include "io/weights/cursor.hpp"

namespace lockstep::io::weights {
namespace {

constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kLocator64 = "PK\6\7";
constexpr std::string_view kListed = "PK\1\2";
constexpr std::string_view kLocal = "PK\3\4";
constexpr std::size_t kLocatorBytes = 20;
/// In a 32-bit field: the value is in the zip64 extension.
constexpr std::uint64_t kElsewhere = 0xFFFFFFFF;

void expect(Cursor& cursor, std::string_view signature) {
  if (cursor.take(signature.size()) != signature) damaged("its zip directory is not valid");
}

struct Directory {
  std::uint64_t count = 0;
  std::uint64_t start = 0;
};

Directory find_directory(std::string_view bytes) {
  // The end record is 22 bytes, and may be followed by a comment.
  const std::size_t end = bytes.rfind(kEnd, bytes.size() - std::min<std::size_t>(22, bytes.size()));
  if (end == std::string_view::npos) damaged("it ends before its zip directory");
  Directory directory;
  if (end >= kLocatorBytes && bytes.substr(end - kLocatorBytes).starts_with(kLocator64)) {
    Cursor record(bytes, Cursor(bytes, end - kLocatorBytes + 8).read<std::uint64_t>());
    expect(record, kEnd64);
    record.take(28);
    directory.count = record.read<std::uint64_t>();
    record.take(8);
    directory.start = record.read<std::uint64_t>();
  } else {
    directory.count = Cursor(bytes, end + 10).read<std::uint16_t>();
    directory.start = Cursor(bytes, end + 16).read<std::uint32_t>();
  }
  return directory;
}

/// Those of `fields` that did not fit are in the extension, in this order.
void apply_zip64(Cursor extensions, std::initializer_list<std::uint64_t*> fields) {
  while (extensions.rest().size() >= 4) {
    const auto id = extensions.read<std::uint16_t>();
    Cursor extension(extensions.take(extensions.read<std::uint16_t>()));
    for (std::uint64_t* field : fields) {
      if (id == 1 && *field == kElsewhere) *field = extension.read<std::uint64_t>();
    }
  }
}

const Bytef* zlib_bytes(std::string_view bytes) {
  return reinterpret_cast<const Bytef*>(bytes.data());
}

}  // namespace

Zip::Zip(std::string_view bytes) : bytes_(bytes) {
  const Directory directory = find_directory(bytes);
  Cursor listing(bytes, directory.start);
  for (std::uint64_t i = 0; i < directory.count; ++i) {
    expect(listing, kListed);
    Member member;
    listing.take(6);
    member.method = listing.read<std::uint16_t>();
    listing.take(4);
    member.crc = listing.read<std::uint32_t>();
    member.packed_size = listing.read<std::uint32_t>();
    member.size = listing.read<std::uint32_t>();
    const auto name_size = listing.read<std::uint16_t>();
    const auto extensions_size = listing.read<std::uint16_t>();
    const auto comment_size = listing.read<std::uint16_t>();
    listing.take(8);
    member.header = listing.read<std::uint32_t>();
    const std::string_view name = listing.take(name_size);
    apply_zip64(Cursor(listing.take(extensions_size)),
                {&member.size, &member.packed_size, &member.header});
    listing.take(comment_size);
    members_[name] = member;
  }
}

std::string_view Zip::ending_in(std::string_view ending) const {
  for (const auto& [name, member] : members_) {
    if (name.ends_with(ending)) return name;
  }
  return {};
}

std::string_view Zip::read(std::string_view name) {
  const auto found = members_.find(name);
  if (found == members_.end()) damaged("it lacks " + shown(name));
  Member& member = found->second;
  Cursor local(bytes_, member.header);
  expect(local, kLocal);
  local.take(22);
  const std::uint64_t name_size = local.read<std::uint16_t>();
  local.take(name_size + local.read<std::uint16_t>());
  std::string_view contents = local.take(member.packed_size);
  if (member.method != 0) {
    if (!member.checked) inflate(contents, member);
    contents = member.inflated;
  }
  // torch.save can be told to leave the CRC at zero.
  if (!member.checked && member.crc != 0 &&
      crc32_z(0, zlib_bytes(contents), contents.size()) != member.crc) {
    damaged(shown(name) + " does not match its checksum");
  }
  member.checked = true;
  return contents;
}

void Zip::inflate(std::string_view packed, Member& member) {
  if (member.method != Z_DEFLATED) damaged("a member is compressed in an unknown way");
  if (std::max<std::uint64_t>(member.size, packed.size()) > std::numeric_limits<uInt>::max() ||
      inflated_bytes_ + member.size > most_unpacked(bytes_.size())) {
    refuse_size(bytes_.size());
  }
  inflated_bytes_ += member.size;
  member.inflated.resize(member.size);
  z_stream stream{.next_in = zlib_bytes(packed),
                  .avail_in = static_cast<uInt>(packed.size()),
                  .next_out = reinterpret_cast<Bytef*>(member.inflated.data()),
                  .avail_out = static_cast<uInt>(member.size)};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw Failure("zlib could not start");
  const int result = ::inflate(&stream, Z_FINISH);
  inflateEnd(&stream);
  if (result != Z_STREAM_END || stream.avail_out != 0) damaged("a member does not decompress");
}

}  // namespace lockstep::io::weights
