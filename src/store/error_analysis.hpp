#pragma once

#include <optional>
#include <string>

#include "lockstep/base/error_analysis.hpp"
#include "lockstep/io/hdf5.hpp"

namespace lockstep::store {

/// Writes the parts that `errors` has, below /errors.
void write_errors(io::Hdf5Writer& file, const ErrorAnalysis& errors, bool with_names);
/// Empty for a file without any.
ErrorAnalysis read_errors(const io::Hdf5Reader& file);

/// An attribute of the root that may be absent.
std::optional<double> optional_number(const io::Hdf5Reader& file, const std::string& name);

}  // namespace lockstep::store
