#pragma once

#include <set>
#include <string>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

namespace lockstep::data {

/// What a reading makes of the files that it does not use.
struct Leftovers {
  /// Sentences on those that it can explain.
  std::vector<std::string> notes;
  Index stray_files = 0;
  /// "folder: fault", for the images and label files that may be data which would be lost.
  std::vector<std::string> unexplained;
  /// Whether those have more images than the reading does.
  bool are_most_images = false;
};

/// `other_forms` are those of the readings that this one was chosen over. Walks.
Leftovers account_for_files(Source& source, const std::set<std::string>& other_forms = {});

}  // namespace lockstep::data
