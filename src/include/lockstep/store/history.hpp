#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/base/error.hpp"
#include "lockstep/base/error_analysis.hpp"
#include "lockstep/base/shape.hpp"
#include "lockstep/io/hdf5.hpp"

namespace lockstep::store {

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

/// The images that a score is of.
struct Scored {
  static constexpr Index kUnknown = -1;

  /// As Dataset::scored_name; empty if the file does not say.
  std::string split;
  Index images = 0;
  /// How many of the images the model has trained on.
  Index trained_on = 0;

  bool held_out() const { return trained_on == 0; }

  /// As the root attributes `prefix`_split and so on.
  void write(io::Hdf5Writer& file, const std::string& prefix) const;
  static Scored read(const io::Hdf5Reader& file, const std::string& prefix);
};

/// "val (36 images)", or "val (128 images, all of them training images)".
std::string to_string(const Scored& scored);
/// "top1 0.9000  on val (36 images)".
std::string to_string(const Table::Row& row, const Scored& scored);

/// What checkpoints and results both record of a run.
struct History {
  /// Updates done.
  Index step = 0;
  /// Whether recipe and data alone decide the bits.
  bool exact = true;
  /// The fingerprint of the model in the latest checkpoint; empty before the first.
  std::string fingerprint;
  /// Resolved, as YAML.
  std::string recipe;
  Table train{.columns = {{"loss", {}}, {"lr", {}}}};
  Table eval;
  /// The images that the last row of `eval` scored, which have chosen best.h5.
  Scored scored;
  /// The figures of best.h5 on the test split, once training has ended; without rows otherwise.
  Table test;
  Scored tested;
  /// Each class's figure in the last evaluation, by metric.
  std::map<std::string, std::vector<double>> per_class;
  /// What went wrong in the last evaluation. A checkpoint leaves out the names of files.
  ErrorAnalysis errors;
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

}  // namespace lockstep::store
