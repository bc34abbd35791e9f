#include "report/html.hpp"

#include <cmath>

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>

#include "lockstep/base/format.hpp"

namespace lockstep::report {
namespace {

/// As many as the style sheet has.
constexpr std::size_t kColours = 8;
constexpr const char* kDash = "–";

}  // namespace

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    if (std::string_view("&<>\"'").find(letter) == std::string_view::npos) {
      result += letter;
    } else {
      result += fmt::format("&#{};", static_cast<int>(letter));
    }
  }
  return result;
}

Html folded(std::string_view summary, const Html& content) {
  if (content.empty()) return {};
  return html("<details><summary>{}</summary>{}</details>\n", summary, content);
}

Html table(const Html& headings, const Html& rows) {
  if (rows.empty()) return {};
  return division("card scroll",
                  html("<table><thead><tr>{}</thead><tbody>\n{}</tbody></table>", headings, rows));
}

Html division(std::string_view style, const Html& content) {
  return content.empty() ? Html() : html("<div class=\"{}\">{}</div>\n", style, content);
}

Html tile(const std::string& name, const std::string& value, const Html& below) {
  return html(R"(<div class="card tile"><span>{}</span><b>{}</b><small>{}</small></div>)", name,
              value, below);
}

std::string colour_class(std::size_t number) {
  return fmt::format("c{}{}", number % kColours, number / kColours % 2 == 1 ? " dashed" : "");
}

Html keyed(std::size_t colour, std::string_view name) {
  return html(R"(<span class="key"><i class="{}"></i><bdi>{}</bdi></span>)", colour_class(colour),
              name);
}

std::string fraction(double value) {
  return std::isnan(value) ? kDash : fmt::format("{:.4f}", value);
}

std::string figure(double value) {
  return std::isnan(value) ? kDash : fmt::format("{:.4g}", value);
}

std::string grouped(long long count) {
  std::string digits = std::to_string(count);
  for (auto end = std::ssize(digits) - 3; end > (count < 0 ? 1 : 0); end -= 3) {
    digits.insert(digits.begin() + end, ',');
  }
  return digits;
}

std::string image_url(std::string_view file) {
  namespace iterators = boost::archive::iterators;
  using Base64 = iterators::base64_from_binary<
      iterators::transform_width<std::string_view::const_iterator, 6, 8>>;
  return fmt::format("data:image/jpeg;base64,{}{}",
                     std::string(Base64(file.begin()), Base64(file.end())),
                     std::string((3 - file.size() % 3) % 3, '='));
}

}  // namespace lockstep::report
