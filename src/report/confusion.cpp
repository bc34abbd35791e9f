#include <algorithm>
#include <map>
#include <numeric>

#include "lockstep/base/numbers.hpp"

#include "report/sections.hpp"

namespace lockstep::report {
namespace {

constexpr std::size_t kMostClassesInMatrix = 24;
constexpr std::size_t kMostConfusionsListed = 20;
constexpr std::int32_t kNoClass = ErrorAnalysis::kNone;

using Cells = std::map<std::pair<std::int32_t, std::int32_t>, Index>;

Html class_label(std::int32_t label, const std::vector<std::string>& classes) {
  if (label == kNoClass) return html("<i>none</i>");
  return html("<bdi>{}</bdi>",
              label < std::ssize(classes) ? classes[label] : std::to_string(label));
}

/// A cell's colour is as strong as its share of the row.
Html matrix_row(const Cells& cells, std::int32_t truth, const std::vector<std::int32_t>& labels) {
  Index total = 0;
  for (const auto& [classes, count] : cells) total += classes.first == truth ? count : 0;
  Html row;
  for (const std::int32_t predicted : labels) {
    const auto cell = cells.find({truth, predicted});
    row += cell == cells.end()
               ? html("<td>")
               : html(R"(<td class="{}" style="--share:{:.0f}%">{})",
                      truth == predicted ? "right" : "wrong",
                      12 + 48 * real(cell->second) / real(total), grouped(cell->second));
  }
  return row;
}

Html matrix(const Cells& cells, const std::vector<std::string>& classes) {
  // More than a few names do not fit side by side.
  constexpr std::size_t kMostLevelNames = 6;
  std::vector<std::int32_t> labels(classes.size());
  std::iota(labels.begin(), labels.end(), 0);
  if (std::ranges::any_of(cells, [](const auto& cell) {
        return cell.first.first == kNoClass || cell.first.second == kNoClass;
      })) {
    labels.push_back(kNoClass);
  }
  Html headings = html("<th>");
  Html rows;
  for (const std::int32_t label : labels) {
    const Html name = class_label(label, classes);
    headings += html(R"(<th><span class="{}">{}</span>)",
                     labels.size() > kMostLevelNames ? "turned" : "level", name);
    rows += html("<tr><th>{}{}\n", name, matrix_row(cells, label, labels));
  }
  return html("{}{}", remark("A row is what is labelled, and a column what is predicted."),
              division("matrix", table(headings, rows)));
}

Html commonest(const Cells& cells, const std::vector<std::string>& classes) {
  std::vector<std::pair<Cells::key_type, Index>> wrong;
  std::ranges::copy_if(cells, std::back_inserter(wrong),
                       [](const auto& cell) { return cell.first.first != cell.first.second; });
  if (wrong.empty()) return {};
  std::ranges::stable_sort(wrong, std::greater(), [](const auto& cell) { return cell.second; });
  wrong.resize(std::min(wrong.size(), kMostConfusionsListed));
  Html rows;
  for (const auto& [pair, count] : wrong) {
    rows += html(R"(<tr><th>{}<th>{}<td class="n">{})", class_label(pair.first, classes),
                 class_label(pair.second, classes), grouped(count));
  }
  return html("{}{}", remark("The commonest confusions. The results file has the whole matrix."),
              table(html(R"(<th>Labelled<th>Predicted<th class="n">Times)"), rows));
}

}  // namespace

Html confusion(const ErrorAnalysis& errors, const std::vector<std::string>& classes) {
  const auto& [truth, predicted, count] = errors.confusion;
  Cells cells;
  for (std::size_t i = 0; i < count.size(); ++i) cells[{truth.at(i), predicted.at(i)}] = count[i];
  if (cells.empty()) return {};
  return classes.size() <= kMostClassesInMatrix ? matrix(cells, classes)
                                                : commonest(cells, classes);
}

}  // namespace lockstep::report
