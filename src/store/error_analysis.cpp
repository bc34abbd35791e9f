#include "store/error_analysis.hpp"

namespace lockstep::store {
namespace {

constexpr const char* kCounts = "errors/counts";
constexpr const char* kWorstFiles = "errors/worst/file";

/// Calls `visit` with each array of numbers that has a fixed name, and that name.
void for_each_array(auto& errors, const auto& visit) {
  visit("errors/curves/threshold", errors.curves.threshold);
  visit("errors/curves/precision", errors.curves.precision);
  visit("errors/curves/recall", errors.curves.recall);
  visit("errors/curves/f1", errors.curves.f1);
  visit("errors/confusion/truth", errors.confusion.truth);
  visit("errors/confusion/predicted", errors.confusion.predicted);
  visit("errors/confusion/count", errors.confusion.count);
  visit("errors/worst/image", errors.worst);
}

}  // namespace

void write_errors(io::Hdf5Writer& file, const ErrorAnalysis& errors, bool with_names) {
  for_each_array(errors, [&](const char* name, const auto& values) {
    if (!values.empty()) file.write(name, values);
  });
  for (const auto& [verdict, counts] : errors.counts) {
    file.write(std::string(kCounts) + '/' + verdict, counts);
  }
  if (with_names && !errors.worst_files.empty()) file.write(kWorstFiles, errors.worst_files);
  if (errors.threshold) file.set_attribute("/", "eval_threshold", *errors.threshold);
  if (errors.best_threshold) file.set_attribute("/", "eval_best_threshold", *errors.best_threshold);
}

ErrorAnalysis read_errors(const io::Hdf5Reader& file) {
  ErrorAnalysis errors{.best_threshold = optional_number(file, "eval_best_threshold"),
                       .threshold = optional_number(file, "eval_threshold")};
  for_each_array(errors, [&]<class T>(const char* name, std::vector<T>& values) {
    if (file.contains(name)) values = file.read_array<T>(name);
  });
  for (const std::string& verdict : file.datasets(kCounts)) {
    errors.counts[verdict] = file.read_array<Index>(std::string(kCounts) + '/' + verdict);
  }
  if (file.contains(kWorstFiles)) errors.worst_files = file.read_strings(kWorstFiles);
  return errors;
}

std::optional<double> optional_number(const io::Hdf5Reader& file, const std::string& name) {
  if (!file.has_attribute("/", name)) return std::nullopt;
  return file.attribute<double>("/", name);
}

}  // namespace lockstep::store
