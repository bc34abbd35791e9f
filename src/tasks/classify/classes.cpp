#include "tasks/classify/classes.hpp"

#include <map>
#include <set>

namespace lockstep::tasks::classify {

std::vector<ClassSet> class_sets(const data::Split& split, bool multi_label) {
  std::vector<ClassSet> images(split.size());
  for (Index i = 0; i < split.size(); ++i) images[i] = split.classes_of(i);
  if (!multi_label || split.is_multi_label()) return images;
  const std::vector<std::uint64_t> files = split.checksums();
  std::map<std::uint64_t, std::set<std::int32_t>> of_file;
  for (Index i = 0; i < split.size(); ++i) of_file[files[i]].insert(images[i].front());
  for (Index i = 0; i < split.size(); ++i) {
    const std::set<std::int32_t>& all = of_file.at(files[i]);
    images[i].assign(all.begin(), all.end());
  }
  return images;
}

std::vector<double> class_sizes(const std::vector<ClassSet>& images, Index classes) {
  std::vector<double> sizes(classes);
  for (const ClassSet& image : images) {
    for (const std::int32_t label : image) ++sizes[label];
  }
  return sizes;
}

}  // namespace lockstep::tasks::classify
