#pragma once

#include <string>

#include "lockstep/data/dataset.hpp"

namespace lockstep::report {

/// One HTML file, without scripts or links to others. It reads every annotation, and a few images.
std::string dataset_page(const data::Dataset& dataset, const std::string& name);

}  // namespace lockstep::report
