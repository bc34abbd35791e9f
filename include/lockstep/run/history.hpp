#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/base/error.hpp"
#include "lockstep/base/shape.hpp"
#include "lockstep/io/hdf5.hpp"

namespace lockstep::run {

/// The root attribute `format_version` of checkpoints and results.
inline constexpr Index kFormatVersion = 1;

/// Named figures, a row for each of some steps. A figure that a row lacks is NaN.
struct Table {
  using Row = std::map<std::string, double>;

  std::vector<Index> steps;
  std::map<std::string, std::vector<double>> columns;

  void append(Index step, const Row& row);
  bool ends_at(Index step) const { return !steps.empty() && steps.back() == step; }
  /// Empty if the table is.
  Row last_row() const;

  /// As `group`/step and `group`/<column>.
  void write(io::Hdf5Writer& file, const std::string& group) const;
  static Table read(const io::Hdf5Reader& file, const std::string& group);
};

/// "mAP 0.2500  rank1 0.5000".
std::string to_string(const Table::Row& row);

/// What checkpoints and results both record of a run.
struct History {
  /// Updates done.
  Index step = 0;
  /// Whether recipe and data alone decide the bits.
  bool exact = true;
  /// Of the model in the latest checkpoint; empty before the first.
  std::string fingerprint;
  /// Resolved, as YAML.
  std::string recipe;
  Table train{.columns = {{"loss", {}}, {"lr", {}}}};
  Table eval;
  /// Of the last evaluation, by metric.
  std::map<std::string, std::vector<double>> per_class;
  /// How the scales under `sparsity.strength` are spread; without rows otherwise.
  Table sparsity;

  /// `content` says what kind of file this is.
  void write(io::Hdf5Writer& file, const std::string& content) const;
  static History read(const io::Hdf5Reader& file);
};

/// A file that is sound, though this Lockstep cannot read it.
class NewerFormat : public BadInput {
 public:
  using BadInput::BadInput;
};

/// Opens a checkpoint or a results file. Throws BadInput if it is damaged, of another kind, or from
/// a newer Lockstep.
io::Hdf5Reader open_run_file(const std::filesystem::path& path);
/// "checkpoint", "training" or "evaluation".
std::string content_of(const io::Hdf5Reader& file);

}  // namespace lockstep::run
