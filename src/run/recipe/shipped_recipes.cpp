#include "lockstep/run/recipe/shipped_recipes.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/config/recipe.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolder = "inputs/";
constexpr std::string_view kExtension = ".yaml";

fs::path& program_with_recipes() {
  static fs::path program = "/proc/self/exe";
  return program;
}

std::string bare(std::string_view name) {
  if (name.starts_with(kFolder)) name.remove_prefix(kFolder.size());
  if (name.ends_with(kExtension)) name.remove_suffix(kExtension.size());
  return std::string(name);
}

[[noreturn]] void refuse(const std::string& name, const std::vector<std::string>& recipes) {
  if (recipes.empty()) {
    throw BadInput("There is no file {}, and no recipes are installed with this program.", name);
  }
  const std::string guess = config::nearest(bare(name), recipes);
  throw BadInput("There is no file {}, nor a recipe of that name.{}\nThe recipes are {}.", name,
                 guess.empty() ? "" : " Did you mean " + guess + "?", fmt::join(recipes, ", "));
}

}  // namespace

void use_recipes_of(const fs::path& program) {
  program_with_recipes() = fs::canonical(program);
}

fs::path recipe_folder() {
  std::error_code absent;
  const fs::path& program = program_with_recipes();
  // Not `canonical`, which fails once a new build has replaced the running program.
  const fs::path home =
      (fs::is_symlink(program, absent) ? fs::read_symlink(program, absent) : program).parent_path();
  for (const fs::path& folder : {home / LOCKSTEP_INSTALLED_RECIPES, home / kFolder}) {
    if (fs::is_directory(folder, absent)) return fs::canonical(folder);
  }
  return {};
}

std::vector<std::string> shipped_recipes() {
  const fs::path folder = recipe_folder();
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : fs::recursive_directory_iterator(
           folder, fs::directory_options::skip_permission_denied, absent)) {
    if (entry.path().extension() == kExtension) {
      names.push_back(entry.path().lexically_relative(folder).replace_extension());
    }
  }
  std::ranges::sort(names);
  return names;
}

fs::path find_recipe(const fs::path& name) {
  std::error_code ignored;
  const fs::file_type type = fs::status(name, ignored).type();
  // A folder hides no recipe, or `train quickstart --out quickstart` could not resume.
  if (type != fs::file_type::not_found && type != fs::file_type::directory) return name;
  const std::vector<std::string> recipes = shipped_recipes();
  std::string wanted = bare(name.native());
  if (std::ranges::binary_search(recipes, wanted))
    return recipe_folder() / wanted.append(kExtension);
  if (type == fs::file_type::not_found) refuse(name, recipes);
  return name;
}

}  // namespace lockstep::run
