#include "lockstep/store/history.hpp"

#include <limits>

#include "lockstep/base/error.hpp"
#include "lockstep/base/format.hpp"
#include "lockstep/base/secrets.hpp"
#include "lockstep/store/file_kinds.hpp"

#include "store/error_analysis.hpp"

namespace lockstep::store {

void Table::append(Index step, const Row& row) {
  steps.push_back(step);
  for (const auto& [name, value] : row) columns.try_emplace(name);
  for (auto& [name, values] : columns) {
    values.resize(steps.size(), std::numeric_limits<double>::quiet_NaN());
    if (const auto found = row.find(name); found != row.end()) values.back() = found->second;
  }
}

Table::Row Table::last_row() const {
  Row row;
  for (const auto& [name, values] : columns) {
    if (!values.empty()) row[name] = values.back();
  }
  return row;
}

void Table::write(io::Hdf5Writer& file, const std::string& group) const {
  file.write(group + "/step", steps);
  for (const auto& [name, values] : columns) file.write(fmt::format("{}/{}", group, name), values);
}

Table Table::read(const io::Hdf5Reader& file, const std::string& group) {
  Table table{.steps = file.read_array<Index>(group + "/step")};
  for (const std::string& name : file.datasets(group)) {
    if (name != "step")
      table.columns[name] = file.read_array<double>(fmt::format("{}/{}", group, name));
  }
  return table;
}

std::string to_string(const Table::Row& row) {
  std::string text;
  for (const auto& [name, value] : row) {
    text += fmt::format("{}{} {:.4f}", text.empty() ? "" : "  ", name, value);
  }
  return text;
}

void Scored::write(io::Hdf5Writer& file, const std::string& prefix) const {
  if (split.empty()) return;
  file.set_attribute("/", prefix + "_split", split);
  file.set_attribute("/", prefix + "_images", images);
  file.set_attribute("/", prefix + "_trained_on", trained_on);
}

Scored Scored::read(const io::Hdf5Reader& file, const std::string& prefix) {
  if (!file.has_attribute("/", prefix + "_split")) return {};
  return {file.attribute<std::string>("/", prefix + "_split"),
          file.attribute<Index>("/", prefix + "_images"),
          file.attribute<Index>("/", prefix + "_trained_on")};
}

std::string to_string(const Scored& scored) {
  std::string doubt;
  if (scored.trained_on == Scored::kUnknown) {
    doubt = ", which may be training images";
  } else if (scored.trained_on == scored.images) {
    doubt = ", all of them training images";
  } else if (scored.trained_on > 0) {
    doubt = fmt::format(", {} of them training images", scored.trained_on);
  }
  return fmt::format("{} ({}{})", scored.split, counted(scored.images, "image"), doubt);
}

std::string to_string(const Table::Row& row, const Scored& scored) {
  return to_string(row) + (scored.split.empty() ? "" : "  on " + to_string(scored));
}

void History::write(io::Hdf5Writer& file, const std::string& content) const {
  file.set_attribute("/", "format_version", kFormatVersion);
  file.set_attribute("/", "content", content);
  file.set_attribute("/", "step", step);
  file.set_attribute("/", "exact", exact);
  file.set_attribute("/", "fingerprint", fingerprint);
  file.set_attribute("/", "recipe", recipe);
  train.write(file, "train");
  eval.write(file, "eval");
  scored.write(file, "eval");
  if (!test.steps.empty()) test.write(file, "test");
  tested.write(file, "test");
  for (const auto& [metric, values] : per_class) file.write("per_class/" + metric, values);
  // Models get passed around, and a name is no part of what decides their bytes.
  write_errors(file, errors, /*with_names=*/content != "checkpoint");
  if (!sparsity.steps.empty()) sparsity.write(file, "sparsity");
}

History History::read(const io::Hdf5Reader& file) {
  History history{
      .step = file.attribute<Index>("/", "step"),
      .exact = file.attribute<bool>("/", "exact"),
      .fingerprint = file.attribute<std::string>("/", "fingerprint"),
      // Files of the first release may hold secrets.
      .recipe = without_secrets(file.attribute<std::string>("/", "recipe")),
      .train = Table::read(file, "train"),
      .eval = Table::read(file, "eval"),
      .scored = Scored::read(file, "eval"),
      .tested = Scored::read(file, "test"),
      .errors = read_errors(file),
  };
  if (file.contains("test")) history.test = Table::read(file, "test");
  for (const std::string& metric : file.datasets("per_class")) {
    history.per_class[metric] = file.read_array<double>("per_class/" + metric);
  }
  if (!file.datasets("sparsity").empty()) history.sparsity = Table::read(file, "sparsity");
  return history;
}

io::Hdf5Reader open_run_file(const std::filesystem::path& path) {
  io::Hdf5Reader file = [&] {
    try {
      io::Hdf5Reader opened(path);
      if (opened.has_attribute("/", "content") && opened.has_attribute("/", "fingerprint") &&
          content_of(opened) != "predictions") {
        return opened;
      }
      throw BadInput("{} is neither a checkpoint nor a results file.", path.string());
    } catch (const BadInput&) {
      refuse_other_kind(path, Wanted::run_file);
      throw;
    }
  }();
  if (const auto version = file.attribute<Index>("/", "format_version"); version > kFormatVersion) {
    throw NewerFormat(
        "{} has format version {}, and this Lockstep reads up to {}. Update Lockstep.",
        path.string(), version, kFormatVersion);
  }
  return file;
}

std::string content_of(const io::Hdf5Reader& file) {
  return file.attribute<std::string>("/", "content");
}

}  // namespace lockstep::store
