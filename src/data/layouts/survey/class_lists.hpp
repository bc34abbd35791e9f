#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "data/layouts/survey/lists.hpp"

// Where class names come from.

namespace lockstep::data {

inline constexpr std::size_t kMostClasses = 100'000;

/// As `_background_`, which labelling tools put at the head of their lists.
bool is_placeholder_class(const std::string& name);

struct ClassList {
  std::string file;
  std::vector<std::string> names;
};

/// One name a line.
ClassList read_class_list(Source& source, const std::string& file);
/// That of the folder itself. Throws BadInput if it has two that disagree.
std::optional<ClassList> class_list_in(Source& source, const std::string& folder);
/// The list that the numbers in a folder's labels count in: the nearest to it or to its images, or
/// else any, if all agree. It may walk.
std::optional<ClassList> class_list_for(Source& source, const std::string& labels,
                                        const std::string& images);

/// The source's label for each of `names`, which are matched to its classes by name. A new name is
/// added if `may_add`, and otherwise gets -1.
std::vector<std::int32_t> merge_classes(Source& source, const std::vector<std::string>& names,
                                        bool may_add = true);

/// Removes these classes, and their objects.
void drop_classes(Source& source, AnnotatedSplits& splits, const std::set<std::int32_t>& labels);

/// The classes of a format whose labels are names.
class NamedClasses {
 public:
  explicit NamedClasses(Source& source) : source_(&source) {}

  /// `where` is "FILE:LINE", or the file.
  std::int32_t label(const std::string& name, const std::string& where);
  /// For a format that declares its classes itself, in order.
  void declare(const std::string& name);
  /// Gives the source its classes: the declared ones, those of the recipe's or the dataset's list,
  /// or else the sorted names. Throws BadInput for a name that the list lacks.
  void finish(AnnotatedSplits& splits);

 private:
  std::optional<ClassList> find_list(const AnnotatedSplits& splits) const;

  Source* source_;
  std::vector<std::string> declared_;
  /// In the order in which they were met, with where that was.
  std::vector<std::pair<std::string, std::string>> met_;
  std::unordered_map<std::string, std::int32_t> labels_;
};

}  // namespace lockstep::data
