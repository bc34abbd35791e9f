// The module lockstep._core: the library's readers and its prediction, with Python's types.
// lockstep/_core.pyi declares it.

#include <cstdio>
#include <cstdlib>
#include <sstream>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "lockstep/report/page.hpp"
#include "lockstep/run/recipe/shipped_recipes.hpp"
#include "lockstep/store/build.hpp"
#include "lockstep/store/status.hpp"

#include "cli/commands.hpp"
#include "cli/job.hpp"
#include "cli/predict.hpp"
#include "run/predict/in_memory.hpp"

namespace lockstep::python {
namespace {

namespace fs = std::filesystem;
namespace nb = nanobind;
using namespace nb::literals;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
/// Paths, since those convert from Python whatever bytes they stand for.
using Words = std::vector<fs::path>;
using Pixels = nb::ndarray<const std::uint8_t, nb::shape<-1, -1, io::kChannels>, nb::c_contig,
                           nb::device::cpu>;

/// A byte that is not UTF-8 is spelt out, as in the command's JSON.
nb::str text(const std::string& bytes) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](const char* type, const char* message) {
    const nb::object error = nb::module_::import_("lockstep._errors").attr(type);
    PyErr_SetObject(error.ptr(), text(printable(message)).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error.code() == ExitCode::bad_input ? "BadInput" : "Error", error.what());
  } catch (const fs::filesystem_error& error) {
    raise("Error", error.what());
  }
}

/// Options of `lockstep predict`, with its checks and messages.
cli::Arguments predict_options(const Words& words) {
  cli::Command command = cli::predict_command();
  command.operands.clear();
  std::erase_if(command.options, [](const cli::Option& option) { return option.name == "out"; });
  return cli::parse(command, {words.begin(), words.end()});
}

/// A stream for a job's log, of which only the warnings are wanted.
class Warnings {
 public:
  Warnings() : stream_(open_memstream(&buffer_, &size_)) {}
  ~Warnings() {
    static_cast<void>(std::fclose(stream_));
    std::free(buffer_);  // NOLINT(cppcoreguidelines-no-malloc)
  }
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;

  std::FILE* stream() const { return stream_; }

  std::vector<std::string> take() {
    constexpr std::string_view kPrefix = "warning: ";
    static_cast<void>(std::fflush(stream_));
    std::istringstream lines({buffer_, size_});
    static_cast<void>(std::fseek(stream_, 0, SEEK_SET));
    std::vector<std::string> warnings;
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with(kPrefix)) warnings.push_back(line.substr(kPrefix.size()));
    }
    return warnings;
  }

 private:
  char* buffer_ = nullptr;
  std::size_t size_ = 0;
  std::FILE* stream_;
};

/// For one thread at a time.
class Model {
 public:
  Model(const fs::path& path, const Words& options)
      : command_(world_, predict_options(options), warnings_.stream()),
        model_(command_.job(), path) {
    world_.on_poll([] {
      const nb::gil_scoped_acquire gil;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
  }

  const run::ReadyModel& model() const { return model_; }
  Warnings& warnings() { return warnings_; }

  std::vector<run::PredictedImage> predict(
      const std::vector<std::variant<fs::path, Pixels>>& images, const Words& options) const {
    std::vector<run::ImageInput> inputs;
    for (const auto& image : images) {
      if (const auto* array = std::get_if<Pixels>(&image)) {
        const std::int64_t* shape = array->shape_ptr();
        inputs.emplace_back(run::PixelView{{shape[0], shape[1]}, {array->data(), array->size()}});
      } else {
        inputs.emplace_back(std::get<fs::path>(image));
      }
    }
    return predict_in_memory(command_.job(), model_, inputs,
                             cli::search_of(predict_options(options)));
  }

 private:
  comm::World world_{{.alone = true}};
  Warnings warnings_;
  cli::CommandJob command_;
  run::ReadyModel model_;
};

nb::list texts(const std::vector<std::string>& all) {
  nb::list list;
  for (const std::string& each : all) list.append(text(each));
  return list;
}

void bind_runs(nb::module_& module) {
  using store::History;
  using store::RunStatus;
  nb::class_<store::Table>(module, "Table")
      .def_ro("steps", &store::Table::steps)
      .def_ro("columns", &store::Table::columns);
  nb::class_<History>(module, "History")
      .def_ro("step", &History::step)
      .def_ro("fingerprint", &History::fingerprint)
      .def_ro("train", &History::train)
      .def_ro("eval", &History::eval)
      .def_ro("test", &History::test);
  nb::class_<RunStatus>(module, "RunStatus")
      .def(nb::init<>())
      .def_ro("status", &RunStatus::status)
      .def_prop_ro("failure", [](const RunStatus& run) { return text(run.failure); })
      .def_ro("steps", &RunStatus::steps)
      .def_ro("history", &RunStatus::history)
      .def_ro("best", &RunStatus::best);
  module.def("read_status", store::read_status, "folder"_a, "earlier"_a, WithoutGil());
  module.def(
      "report_page",
      [](const fs::path& folder) {
        return text(report::page(std::array{report::read_reported_run(folder)}));
      },
      "folder"_a);
}

void bind_models(nb::module_& module) {
  using run::PredictedImage;
  using tasks::OutputKind;
  using tasks::PredictedItem;
  nb::enum_<OutputKind>(module, "OutputKind")
      .value("classes", OutputKind::classes)
      .value("tags", OutputKind::tags)
      .value("features", OutputKind::features)
      .value("boxes", OutputKind::boxes)
      .value("polygons", OutputKind::polygons);
  module.def("probabilities", tasks::probabilities, "logits"_a, "kind"_a);
  nb::class_<PredictedItem>(module, "Item")
      .def_ro("label", &PredictedItem::label)
      .def_ro("score", &PredictedItem::score)
      .def_ro("box", &PredictedItem::box)
      .def_prop_ro("polygon", [](const PredictedItem& item) {
        std::vector<std::pair<double, double>> points;
        points.reserve(item.polygon.size());
        for (const auto& [x, y] : item.polygon) points.emplace_back(x, y);
        return points;
      });
  nb::class_<PredictedImage>(module, "PredictedImage")
      .def_prop_ro("file",
                   [](const PredictedImage& self) {
                     const fs::path path = self.image.path;
                     return path.empty() ? std::nullopt : std::optional(path);
                   })
      .def_prop_ro("height", [](const PredictedImage& self) { return self.image.size.height; })
      .def_prop_ro("width", [](const PredictedImage& self) { return self.image.size.width; })
      .def_prop_ro("values", [](const PredictedImage& self) { return self.prediction.values; })
      .def_prop_ro("items", [](const PredictedImage& self) { return self.prediction.items; });
  nb::class_<Model>(module, "Model")
      .def(nb::init<const fs::path&, const Words&>(), "path"_a, "options"_a, WithoutGil())
      .def_prop_ro("task", [](const Model& self) { return self.model().recipe().text("task"); })
      .def_prop_ro("output_kind", [](const Model& self) { return self.model().output_kind(); })
      .def_prop_ro("fingerprint", [](const Model& self) { return self.model().fingerprint(); })
      .def_prop_ro("classes", [](const Model& self) { return texts(self.model().classes().names); })
      .def("predict", &Model::predict, "images"_a, "options"_a, WithoutGil())
      .def("take_warnings", [](Model& self) { return texts(self.warnings().take()); });
}

}  // namespace
}  // namespace lockstep::python

NB_MODULE(_core, module) {
  using namespace lockstep;
  // Notebooks end with their objects alive.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(python::raise_in_python);
  module.attr("version") = std::string(store::this_build().version);
  module.attr("mpirun") = LOCKSTEP_MPIRUN;
  module.def("use_recipes_of", run::use_recipes_of, nanobind::arg("program"));
  python::bind_runs(module);
  python::bind_models(module);
}
