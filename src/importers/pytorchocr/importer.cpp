#include "importers/pytorchocr/importer.hpp"

#include "importers/pytorchocr/sections.hpp"

namespace lockstep::importers::pytorchocr {
namespace {

bool is_yaml(const ConfigFile& file) {
  return file.document.find("Global") != nullptr && file.document.find("Architecture") != nullptr;
}

}  // namespace

Importer importer() {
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

}  // namespace lockstep::importers::pytorchocr
