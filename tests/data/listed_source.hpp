#pragma once

// A raw dataset that is listed, but whose images are never decoded.

#include <map>
#include <string>
#include <vector>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/data/layouts/source.hpp"

namespace lockstep::testing {

inline data::Source listed_source(const std::filesystem::path& root,
                                  const data::PackOptions& options = {}) {
  const data::PackRanks ranks(options);
  data::Source source = data::list_source(root, options, ranks);
  if (!source.faults.empty() && !options.skip_bad) throw BadInput("{}", source.faults.front());
  return source;
}

/// For each sample, "SPLIT PATH" and then its class, or each of its boxes as "CLASS X Y W H" in an
/// image of 100 x 100 pixels.
inline std::vector<std::string> samples_of(const data::Source& source) {
  std::vector<std::string> samples;
  for (const data::SourceSplit& split : source.splits) {
    for (std::size_t i = 0; i < split.origins.size(); ++i) {
      std::string& text = samples.emplace_back(split.name + ' ' + split.origins[i]);
      for (const std::int32_t label : data::classes_of(split.columns, static_cast<Index>(i))) {
        if (source.kind == "classify") text += ' ' + source.class_names.at(label);
      }
      if (split.annotations.empty()) continue;
      for (const data::Object& object :
           data::fit_to_image(split.annotations[i], split.units, 100, 100, 1).objects) {
        text +=
            fmt::format(" {} {:.4g} {:.4g} {:.4g} {:.4g}{}", source.class_names.at(object.label),
                        object.box.left, object.box.top, object.box.width, object.box.height,
                        object.dont_care ? " ignored" : "");
      }
    }
  }
  return samples;
}

}  // namespace lockstep::testing
