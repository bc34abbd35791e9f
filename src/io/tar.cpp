#include "lockstep/io/tar.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "lockstep/base/error.hpp"

namespace lockstep::io {
namespace {

using namespace std::string_view_literals;

constexpr Index kBlock = 512;
/// Of a long name, of pax attributes, and of the padding after the end.
constexpr Index kMaxExtraBytes = Index{1} << 20U;

struct Field {
  std::size_t offset;
  std::size_t size;
};
constexpr Field kName{0, 100};
constexpr Field kSize{124, 12};
constexpr Field kChecksum{148, 8};
constexpr Field kLink{157, 100};
constexpr Field kMagic{257, 6};
constexpr Field kPrefix{345, 155};
constexpr std::size_t kTypeOffset = 156;

std::string up_to_zero(std::string_view text) {
  return std::string(text.substr(0, text.find('\0')));
}

std::string without_dot(std::string path) {
  while (path.starts_with("./")) path.erase(0, 2);
  return path;
}

std::optional<Index> parse_number(std::string_view text, int base) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  Index number = 0;
  const auto error = std::from_chars(text.data(), text.data() + text.size(), number, base).ec;
  if (error != std::errc() || number < 0) return std::nullopt;
  return number;
}

struct Header {
  std::string block;

  std::string_view at(Field field) const {
    return std::string_view(block).substr(field.offset, field.size);
  }
  char type() const { return block[kTypeOffset]; }
  bool ends_archive() const { return block.find_first_not_of('\0') == std::string::npos; }

  bool is_sound() const {
    Index sum = 0;
    for (const char byte : block) sum += static_cast<unsigned char>(byte);
    for (const char byte : at(kChecksum)) sum += ' ' - static_cast<unsigned char>(byte);
    return parse_number(at(kChecksum), 8) == sum;
  }

  /// Octal, or from 8 GiB on, GNU's base 256.
  std::optional<Index> size() const {
    const std::string_view field = at(kSize);
    if (field.front() == '\0') return 0;
    if (!field.starts_with("\x80\0\0\0\0"sv)) return parse_number(field, 8);
    Index size = 0;
    for (const char digit : field.substr(5)) size = size * 256 + static_cast<unsigned char>(digit);
    return size;
  }

  /// GNU's headers, whose magic ends in a space, keep dates where the prefix would be.
  std::string path() const {
    const std::string prefix = at(kMagic) == "ustar\0"sv ? up_to_zero(at(kPrefix)) : "";
    return (prefix.empty() ? "" : prefix + '/') + up_to_zero(at(kName));
  }
};

/// What special headers say of the member that follows them.
struct Overrides {
  std::optional<std::string> path;
  std::optional<std::string> link;
  std::optional<Index> size;
  bool sparse = false;

  /// From pax's records, "LENGTH KEY=VALUE\n". False if they are malformed.
  bool read(std::string_view records) {
    while (!records.empty()) {
      const Index length = parse_number(records, 10).value_or(0);
      if (length < 1 || length > std::ssize(records)) return false;
      const std::string_view record = records.substr(0, length - 1);
      const std::size_t equals = record.find('=');
      const std::size_t space = record.find(' ');
      if (equals == std::string_view::npos || space > equals) return false;
      const std::string_view key = record.substr(space + 1, equals - space - 1);
      const std::string_view value = record.substr(equals + 1);
      if (key == "path" || key == "GNU.sparse.name") path = value;
      if (key == "linkpath") link = value;
      if (key == "size") size = parse_number(value, 10);
      sparse = sparse || key.starts_with("GNU.sparse.");
      records.remove_prefix(length);
    }
    return true;
  }
};

class Indexer {
 public:
  Indexer(const InputFile& file, const TarMember& archive, const std::string& name)
      : file_(&file), archive_(archive), name_(&name) {}

  TarIndex run(const std::function<void()>& advance) {
    refuse_if_compressed();
    for (Header header; !(header = {read(kBlock)}).ends_archive(); advance()) {
      const std::optional<Index> size = next_.size ? next_.size : header.size();
      if (!header.is_sound() || !size) refuse_header();
      at_ += kBlock;
      require(*size);
      take(header, *size);
      at_ += ceil_div(*size, kBlock) * kBlock;
    }
    // Download managers fill what they have not fetched with zeros, which read as the end.
    if (archive_.size - at_ > kMaxExtraBytes + kBlock) {
      throw BadInput("{} is damaged: its contents end at byte {} of {}; fetch it again", *name_,
                     at_, archive_.size);
    }
    return std::move(index_);
  }

 private:
  void require(Index bytes) const {
    if (bytes <= archive_.size - at_) return;
    throw BadInput("{} is truncated, at {} bytes; fetch it again", *name_, archive_.size);
  }

  std::string read(Index bytes) const {
    if (bytes > kMaxExtraBytes) refuse_header();
    require(bytes);
    std::string text(bytes, '\0');
    file_->read(archive_.offset + at_, std::as_writable_bytes(std::span(text)));
    return text;
  }

  [[noreturn]] void refuse_header() const {
    throw BadInput("{} is no tar file, or is damaged at byte {}; fetch it again", *name_, at_);
  }

  void refuse_if_compressed() const {
    constexpr std::array kMagics{"\x1F\x8B"sv, "BZh9"sv, "\xFD\x37zXZ"sv, "\x28\xB5\x2F\xFD"sv};
    const std::string head = read(std::min<Index>(archive_.size, 8));
    if (std::ranges::any_of(kMagics, [&](auto magic) { return head.starts_with(magic); })) {
      throw BadInput("{} is compressed; decompress it to a plain tar file", *name_);
    }
  }

  void take(const Header& header, Index size) {
    const char type = header.type();
    if (type == 'L') {
      next_.path = up_to_zero(read(size));
    } else if (type == 'K') {
      next_.link = up_to_zero(read(size));
    } else if (type == 'x') {
      if (!next_.read(read(size))) refuse_header();
    } else if (type != 'g') {
      add(header, size, std::exchange(next_, {}));
    }
  }

  void add(const Header& header, Index size, const Overrides& overrides) {
    const char type = header.type();
    const std::string path = overrides.path.value_or(header.path());
    if (type == '5' || path.ends_with('/')) return;
    const bool regular = type == '0' || type == '\0' || type == '7';
    TarMember member{archive_.offset + at_, size, regular && !overrides.sparse};
    if (type == '1') {
      const auto target =
          index_.find(without_dot(overrides.link.value_or(up_to_zero(header.at(kLink)))));
      if (target != index_.end()) member = target->second;
    }
    index_[without_dot(path)] = member;
  }

  const InputFile* file_;
  TarMember archive_;
  const std::string* name_;
  /// From the start of the archive.
  Index at_ = 0;
  Overrides next_;
  TarIndex index_;
};

}  // namespace

TarIndex index_tar(const InputFile& file, const TarMember& archive, const std::string& name,
                   const std::function<void()>& advance) {
  return Indexer(file, archive, name).run(advance);
}

}  // namespace lockstep::io
