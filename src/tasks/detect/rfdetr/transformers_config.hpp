#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/config/recipe.hpp"

#include "tasks/detect/rfdetr/model.hpp"

namespace lockstep::tasks::detect::rfdetr {

/// By name, the configs from which transformers builds the model and prepares its images.
std::map<std::string, std::string> transformers_configs(const config::Recipe& recipe,
                                                        const Model& model,
                                                        const std::vector<std::string>& classes);

}  // namespace lockstep::tasks::detect::rfdetr
