#include "lockstep/tools/diff.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "lockstep/store/checkpoint.hpp"
#include "lockstep/store/results.hpp"

namespace lockstep::tools {
namespace {

namespace fs = std::filesystem;
using Difference = std::optional<std::string>;

/// The first name that only one of the maps has.
template <class Map>
Difference lone_name(const std::string& group, const Map& a, const Map& b) {
  for (const auto& [name, ignored] : a) {
    if (!b.contains(name)) return fmt::format("{}/{} is only in the first", group, name);
  }
  for (const auto& [name, ignored] : b) {
    if (!a.contains(name)) return fmt::format("{}/{} is only in the second", group, name);
  }
  return std::nullopt;
}

Difference compare(const std::string& group, const store::Table& a, const store::Table& b) {
  const std::size_t rows = std::min(a.steps.size(), b.steps.size());
  if (Difference lone = lone_name(group, a.columns, b.columns); lone && rows > 0) return lone;
  for (std::size_t row = 0; row < rows; ++row) {
    if (a.steps[row] != b.steps[row]) {
      return fmt::format("{}/step first differs in row {}: step {} against {}", group, row,
                         a.steps[row], b.steps[row]);
    }
    for (const auto& [name, values] : a.columns) {
      const double first = values.at(row);
      const double second = b.columns.at(name).at(row);
      if (std::bit_cast<std::uint64_t>(first) == std::bit_cast<std::uint64_t>(second)) continue;
      return fmt::format("{}/{} first differs at step {}: {} against {}", group, name, a.steps[row],
                         first, second);
    }
  }
  if (a.steps.size() == b.steps.size()) return std::nullopt;
  const bool first_goes_on = a.steps.size() > rows;
  return fmt::format("{} first differs at step {}, which only the {} has", group,
                     (first_goes_on ? a : b).steps[rows], first_goes_on ? "first" : "second");
}

/// The sum of the terms is compared in any case, so one that `other` did not record says nothing.
store::Table without_lone_terms(store::Table train, const store::Table& other) {
  std::erase_if(train.columns, [&](const auto& column) {
    return column.first.starts_with(store::kLossTermPrefix) &&
           !other.columns.contains(column.first);
  });
  return train;
}

std::string describe_gap(const Tensor& a, const Tensor& b) {
  if (a.shape != b.shape)
    return fmt::format("shape {} against {}", to_string(a.shape), to_string(b.shape));
  const std::vector<float> first = a.to_floats();
  const std::vector<float> second = b.to_floats();
  float largest = 0;
  for (std::size_t i = 0; i < first.size(); ++i)
    largest = std::max(largest, std::abs(first[i] - second[i]));
  return fmt::format("by up to {:.3g}", largest);
}

Difference compare_models(const Outcome& a, const Outcome& b) {
  if (a.model.empty() || b.model.empty()) {
    if (a.history.fingerprint == b.history.fingerprint) return std::nullopt;
    return "/model differs, by its fingerprints";
  }
  if (Difference lone = lone_name("/model", a.model, b.model)) return lone;
  const auto differs = [&](const auto& entry) { return entry.second != b.model.at(entry.first); };
  const auto first = std::ranges::find_if(a.model, differs);
  if (first == a.model.end()) return std::nullopt;
  return fmt::format("/model/{} differs, {}; so do {} of the other {} tensors", first->first,
                     describe_gap(first->second, b.model.at(first->first)),
                     std::ranges::count_if(a.model, differs) - 1, a.model.size() - 1);
}

Outcome read_file(const fs::path& path) {
  const io::Hdf5Reader file = store::open_run_file(path);
  Outcome outcome{.history = store::History::read(file)};
  for (const std::string& name : file.datasets("model"))
    outcome.model[name] = file.read("model/" + name);
  return outcome;
}

}  // namespace

Outcome read_outcome(const fs::path& path) {
  if (!fs::is_directory(path)) return read_file(path);
  Outcome outcome = read_file(store::checkpoint_in(path));
  if (fs::exists(path / store::kResultsFile)) {
    const store::History latest = read_file(path / store::kResultsFile).history;
    outcome.history.train = latest.train;
    outcome.history.eval = latest.eval;
  }
  return outcome;
}

std::vector<std::string> differences(const Outcome& a, const Outcome& b) {
  std::vector<std::string> lines;
  for (const Difference& found :
       {compare("/train", without_lone_terms(a.history.train, b.history.train),
                without_lone_terms(b.history.train, a.history.train)),
        compare("/eval", a.history.eval, b.history.eval), compare_models(a, b)}) {
    if (found) lines.push_back(*found);
  }
  return lines;
}

}  // namespace lockstep::tools
