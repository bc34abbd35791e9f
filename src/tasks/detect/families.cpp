#include <algorithm>

#include "lockstep/base/error.hpp"

#include "tasks/detect/darknet/family.hpp"
#include "tasks/detect/detector.hpp"
#include "tasks/detect/ppyolo/family.hpp"

namespace lockstep::tasks::detect {

const std::vector<Family>& families() {
  static const std::vector<Family> all{darknet::family(), ppyolo::family()};
  return all;
}

const Family& family_of(const config::Recipe& recipe) {
  const std::string& backbone = recipe.text("model.backbone");
  for (const Family& family : families()) {
    if (std::ranges::count(family.backbones, backbone) != 0) return family;
  }
  throw Failure("no family of detectors has the backbone {}", backbone);
}

}  // namespace lockstep::tasks::detect
