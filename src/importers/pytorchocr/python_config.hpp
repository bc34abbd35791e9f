#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lockstep/config/document.hpp"

namespace lockstep::importers::pytorchocr {

struct PythonConfig {
  /// What was assigned to members of `config`.
  config::Node document;
  /// The lines that do something else, which does not touch `config`.
  std::vector<int> skipped;
};

/// Reads the assignments of literals at the top level of a Python file, and executes nothing.
/// Throws BadInput for any other line that could change `config`.
PythonConfig read_python_config(std::string_view code, const std::string& source);

}  // namespace lockstep::importers::pytorchocr
