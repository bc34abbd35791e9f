#include "lockstep/tasks/distillation.hpp"

#include "lockstep/tasks/model_keys.hpp"

namespace lockstep::tasks {

std::vector<config::Key> distillation_keys() {
  return {config::number("distill.weight", "0",
                         "Multiplies the loss against a teacher's outputs; 0 for no teacher.")
              .at_least(0),
          config::text("distill.teacher", config::kOptional, "The teacher's checkpoint.")};
}

config::Recipe listed_teacher(const config::Recipe& pupil) {
  config::Settings own;
  for (const std::string& assignment : pupil.texts(kTeacherSettingsKey)) {
    own.push_back(config::parse_override(assignment));
    own.back().origin = pupil.origin(kTeacherSettingsKey) + " (the teacher's settings)";
  }
  for (const std::string key : {"task", "seed", "batch", "image.size"}) {
    own.push_back(config::parse_override(key + '=' + pupil.spelling(key)));
  }
  return make_recipe(config::shared_keys(), {}, own);
}

}  // namespace lockstep::tasks
