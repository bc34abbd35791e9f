#include <algorithm>

#include "tasks/detect/darknet/family.hpp"
#include "tasks/detect/detector.hpp"
#include "tasks/detect/ppyolo/family.hpp"
#include "tasks/detect/rfdetr/family.hpp"

namespace lockstep::tasks::detect {

// Made anew for each call, since a program may register more backbones.
std::vector<Family> families() {
  return {darknet::family(), ppyolo::family(), rfdetr::family()};
}

Family family_of(const config::Recipe& recipe) {
  const std::vector<Family> all = families();
  return *std::ranges::find(all, recipe.text("model.family"), &Family::name);
}

}  // namespace lockstep::tasks::detect
