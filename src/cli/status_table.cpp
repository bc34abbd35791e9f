#include "cli/status_table.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "lockstep/base/format.hpp"
#include "lockstep/config/values.hpp"
#include "lockstep/run/recipe/recipe.hpp"

namespace lockstep::cli {
namespace {

using Spellings = std::map<std::string, std::string>;
/// With its heading first.
using Cells = std::vector<std::string>;

constexpr const char* kDataColumn = "--data";
constexpr const char* kNoValue = "-";
constexpr std::size_t kColumnGap = 2;

Spellings spellings_in(std::string yaml) {
  try {
    // So that a key which is newer than a run has its default there.
    yaml = run::parse_recipe(yaml, "the recipe").yaml();
  } catch (const BadInput&) {  // NOLINT(bugprone-empty-catch)
    // It is of another program's task, and is compared as it stands.
  }
  Spellings all;
  for (const auto& [key, value, origin] : config::parse_yaml(yaml, "the recipe")) {
    const std::string items = config::join(value.items, ",");
    all[key] = value.list ? '[' + items + ']' : items;
  }
  return all;
}

/// Keeps both ends of a long value, since paths and lists may differ at either.
std::string shortened(const std::string& text) {
  constexpr std::size_t kEnd = 24;
  if (text.size() <= 2 * kEnd + 3) return text;
  const auto letter_at = [&](std::size_t at) {
    while (at > 0 && (text[at] & 0xC0) == 0x80) --at;
    return at;
  };
  return text.substr(0, letter_at(kEnd)) + "..." + text.substr(letter_at(text.size() - kEnd));
}

/// So that a name can neither start a row nor steer the terminal.
std::string as_cell(const std::string& text) {
  std::string cell;
  for (const char letter : printable(text))
    cell += letter == '\n' ? "\\x0a" : std::string(1, letter);
  return cell;
}

/// As fmt pads it, which gives two columns to a wide letter.
std::size_t width_on_screen(const std::string& cell) {
  return 2 * cell.size() - fmt::formatted_size("{:{}}", cell, cell.size() + 1) + 1;
}

std::size_t width_of(const Cells& column) {
  std::size_t width = 1;
  for (const std::string& cell : column) width = std::max(width, width_on_screen(cell));
  return width;
}

std::vector<Cells> progress_columns(const std::vector<ListedRun>& runs) {
  std::vector<Cells> columns{{"run"}, {"status"}, {"step"}, {"loss"}, {"best"}, {"at"}, {"on"}};
  for (const auto& [name, run, fault] : runs) {
    Cells row{name, fault.empty() ? run.status : "no run", kNoValue, kNoValue};
    if (run.heartbeat_age) row[2] = fmt::format("{}/{}", run.history.step, run.steps);
    if (const auto last = run.history.train.last_row(); last.contains("loss")) {
      row[3] = fmt::format("{:.4g}", last.at("loss"));
    }
    if (run.best && run.best_score) {
      row.insert(row.end(),
                 {fmt::format("{:.4f}", *run.best_score), std::to_string(run.best->step),
                  run.best->scored.split.empty() ? kNoValue : to_string(run.best->scored)});
    }
    row.resize(columns.size(), kNoValue);
    for (std::size_t i = 0; i < row.size(); ++i) columns[i].push_back(row[i]);
  }
  return columns;
}

std::string rows_of(const std::vector<Cells>& columns) {
  Cells lines(columns.front().size());
  for (const Cells& column : columns) {
    const std::size_t width = &column == &columns.back() ? 1 : width_of(column) + kColumnGap;
    for (std::size_t row = 0; row < lines.size(); ++row) {
      lines[row] += fmt::format("{:{}}", column[row], width);
    }
  }
  return config::join(lines, "\n") + '\n';
}

}  // namespace

std::vector<Spellings> differing_settings(const std::vector<ListedRun>& runs) {
  std::vector<Spellings> settings(runs.size());
  std::map<std::string, std::vector<std::string>> values;
  std::ptrdiff_t compared = 0;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const store::RunStatus& run = runs[i].run;
    if (run.history.recipe.empty()) continue;
    ++compared;
    settings[i] = spellings_in(run.history.recipe);
    for (const auto& [key, value] : settings[i]) values[key].push_back(value);
    values[kDataColumn].push_back(run.dataset_hash);
    // One path may have held two datasets.
    settings[i][kDataColumn] = fmt::format("{} ({:.8})", run.data, run.dataset_hash);
  }
  for (Spellings& own : settings) {
    std::erase_if(own, [&](const auto& setting) {
      const std::vector<std::string>& all = values.at(setting.first);
      return std::ranges::count(all, all.front()) == compared;
    });
  }
  return settings;
}

std::string status_table(const std::vector<ListedRun>& runs, std::size_t width) {
  std::vector<Cells> columns = progress_columns(runs);
  const std::vector<Spellings> settings = differing_settings(runs);
  std::set<std::string> keys;
  for (const Spellings& own : settings) {
    for (const auto& [key, value] : own) keys.insert(key);
  }
  for (const std::string& key : keys) {
    Cells& column = columns.emplace_back(Cells{key});
    for (const Spellings& own : settings) {
      column.push_back(own.contains(key) ? shortened(own.at(key)) : kNoValue);
    }
  }
  for (Cells& column : columns) std::ranges::transform(column, column.begin(), as_cell);

  std::string text;
  std::vector<Cells> block;
  std::size_t used = 0;
  for (const Cells& column : columns) {
    if (width > 0 && block.size() > 1 && used + width_of(column) > width) {
      text += rows_of(block) + '\n';
      block.resize(1);
      used = width_of(block.front()) + kColumnGap;
    }
    block.push_back(column);
    used += width_of(column) + kColumnGap;
  }
  return text + rows_of(block);
}

}  // namespace lockstep::cli
