#include "data/layouts/syntax/lines.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/text.hpp"

namespace lockstep::data {

std::optional<double> parse_number(std::string_view text) {
  std::string digits(trimmed(text));
  if (digits.starts_with('+')) digits.erase(0, 1);
  std::ranges::replace(digits, ',', '.');
  const char* end = digits.data() + digits.size();
  double number = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (error != std::errc() || stop != end || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::vector<Line> first_lines(std::string_view text, std::size_t most) {
  std::vector<Line> lines;
  for (Index number = 1; !text.empty() && lines.size() < most; ++number) {
    const std::size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    const std::string_view line = trimmed(text.substr(0, end), "\n");
    if (!line.empty()) lines.push_back({number, std::string(line)});
    text.remove_prefix(end);
  }
  return lines;
}

std::vector<Line> lines_of(std::string_view text) {
  return first_lines(text, text.size());
}

std::vector<Line> read_lines(Source& source, const std::string& file) {
  source.files.push_back(file);
  return lines_of(io::read_text(source.root / file));
}

void read_each(Source& source, const std::vector<std::string>& files, TextReader read,
               const std::function<void(std::size_t, const std::string&)>& use) {
  constexpr std::size_t kBlock = 256;
  const std::size_t round = kBlock * source.pack_ranks->size();
  for (std::size_t next = 0; next < files.size();) {
    const std::size_t first = next;
    const std::size_t end = std::min(first + round, files.size());
    const auto read_block = [&](Index block) {
      WorkResult found;
      const std::size_t begin = first + block * kBlock;
      for (std::size_t i = begin; i < std::min(begin + kBlock, end); ++i) {
        found.texts.push_back(read(source.root / files[i]));
      }
      return found;
    };
    const auto blocks = static_cast<Index>((end - first + kBlock - 1) / kBlock);
    for (const WorkResult& block : source.pack_ranks->share(blocks, read_block)) {
      for (const std::string& text : block.texts) use(next++, text);
      source.pack_ranks->advance();
    }
  }
  source.files.insert(source.files.end(), files.begin(), files.end());
}

std::string head_and_tail(const std::filesystem::path& file) {
  constexpr std::uint64_t kBytes = 65536;
  try {
    const io::InputFile input(file);
    const std::uint64_t head = std::min(kBytes, input.size());
    const std::uint64_t tail = std::min(kBytes, input.size() - head);
    std::string text(head + tail, 0);
    const std::span bytes = std::as_writable_bytes(std::span(text));
    input.read(0, bytes.first(head));
    input.read(input.size() - tail, bytes.last(tail));
    for (const std::string_view mark : {"\xEF\xBB\xBF", "\xFF\xFE", "\xFE\xFF"}) {
      if (text.starts_with(mark)) text.erase(0, mark.size());
    }
    std::erase(text, '\0');
    std::ranges::replace(text, '\r', '\n');
    return text;
  } catch (const BadInput&) {
    return {};
  }
}

}  // namespace lockstep::data
