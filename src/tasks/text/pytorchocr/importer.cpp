#include "tasks/text/pytorchocr/importer.hpp"

#include "tasks/text/pytorchocr/sections.hpp"

namespace lockstep::tasks::text {
namespace {

bool is_yaml(const ConfigFile& file) {
  return file.document.find("Global") != nullptr && file.document.find("Architecture") != nullptr;
}

}  // namespace

Importer pytorchocr_importer() {
  return {.peer = "PytorchOCR",
          .task = "text",
          .recognises =
              [](const ConfigFile& file) {
                return is_yaml(file) || file.text.find("\nconfig.model") != std::string::npos;
              },
          .extensions = {".py"},
          .translate =
              [](const ConfigFile& file, const ImportRequest& request) {
                return (is_yaml(file) ? translate_yaml : translate_python)(file, request);
              }};
}

}  // namespace lockstep::tasks::text
