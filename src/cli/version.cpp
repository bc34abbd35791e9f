#include <curl/curl.h>

#include "lockstep/comm/versions.hpp"
#include "lockstep/data/image/versions.hpp"
#include "lockstep/device/cuda_libraries.hpp"
#include "lockstep/io/versions.hpp"
#include "lockstep/run/recipe/shipped_recipes.hpp"
#include "lockstep/store/build.hpp"

#include "cli/command.hpp"

namespace lockstep::cli {

std::string version() {
  auto libraries = device::cuda_libraries();
  const bool cuda = !libraries.empty();
  if (!cuda) libraries["CUDA"] = "not in this build";
  libraries.merge(comm::library_versions(cuda ? device::Backend::cuda : device::Backend::cpu));
  libraries.merge(io::library_versions());
  const auto cpu = device::open_cpu({});
  libraries.insert(cpu->info().libraries.begin(), cpu->info().libraries.end());
  libraries["libcurl"] = curl_version_info(CURLVERSION_NOW)->version;
  libraries["ONNX"] = LOCKSTEP_ONNX_VERSION;
  libraries.merge(data::pixel_libraries());

  const store::Build& build = store::this_build();
  std::string text = fmt::format("lockstep {} (commit {}, build {}, {})\n", build.version,
                                 build.commit, build.identity, build.compiler);
  for (const auto& [name, number] : libraries) text += fmt::format("  {:<9}{}\n", name, number);
  const std::string recipes = run::recipe_folder();
  return text + fmt::format("Recipes: {}\n", recipes.empty() ? "not installed" : recipes);
}

}  // namespace lockstep::cli
