#include "cli/workspace.hpp"

#include "lockstep/base/hash.hpp"

#include "support/datasets.hpp"

namespace lockstep::testing {
namespace {

using ::testing::Field;
using ::testing::Matcher;

constexpr const char* kRecipe = R"(
batch: 16
steps: 10
eval_every: 5
image: {size: [16, 8]}
model: {backbone: resnet8}
optimizer: {kind: adam, lr: 0.003}
augment: {flip: 0.5, pad: 1, erase: 0.5}
schedule: {kind: cosine, warmup_steps: 2}
)";

Matcher<std::string> holds_all(const Words& parts) {
  std::vector<Matcher<std::string>> each;
  for (const std::string& part : parts) each.emplace_back(::testing::HasSubstr(part));
  return ::testing::AllOfArray(each);
}

MATCHER(is_one_message, "holds one message of Lockstep's") {
  const std::size_t first = arg.find("lockstep: ");
  return first != std::string::npos && first == arg.rfind("lockstep: ");
}

}  // namespace

Words operator+(Words a, const Words& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Words set(const Words& assignments) {
  Words words;
  for (const std::string& assignment : assignments)
    words.insert(words.end(), {"--set", assignment});
  return words;
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "exit code " << outcome.code << '\n' << outcome.out << outcome.err;
}

Matcher<Outcome> ends_with(int code, const Words& parts) {
  return AllOf(Field("code", &Outcome::code, code), Field("out", &Outcome::out, holds_all(parts)));
}

Matcher<Outcome> fails_with(int code, const Words& parts) {
  return AllOf(ends_with(code),
               Field("err", &Outcome::err, AllOf(is_one_message(), holds_all(parts))));
}

Workspace::Workspace(const std::string& task) {
  dir_.write("recipe.yaml", "task: " + task + kRecipe);
  task == "reid" ? write_market(dir_ / "data") : write_class_folders(dir_ / "data");
}

Words Workspace::training(const std::string& out, int threads) {
  return {"train", "recipe.yaml", "--data",    "data",
          "--out", out,           "--threads", std::to_string(threads)};
}

Words Workspace::evaluating(const std::string& model, const std::string& out) {
  return {"eval", model, "--data", "data", "--out", out, "--threads", "1"};
}

Outcome Workspace::lockstep(const Words& arguments, const Launch& launch) const {
  return Process(dir_.path(), arguments, launch).wait();
}

Outcome Workspace::train(const std::string& out, const Words& more, int ranks) const {
  return lockstep(training(out) + more, {.ranks = ranks});
}

::testing::AssertionResult Workspace::identical(const std::string& a, const std::string& b) const {
  const std::vector<std::pair<std::string, std::string>> groups = {
      {"/checkpoint.h5", "/model"}, {"/results.h5", "/train"}, {"/results.h5", "/eval"},
      {"/best.h5", "/model"},       {"/best.h5", "/eval"},     {"/best.h5", "/errors"}};
  for (const auto& [file, group] : groups) {
    const io::Hdf5Reader first = open(a + file);
    const io::Hdf5Reader second = open(b + file);
    const Words names = first.datasets(group);
    // A perfect re-identification has no errors.
    if ((names.empty() && group != "/errors") || names != second.datasets(group)) {
      return ::testing::AssertionFailure() << file << group << " is empty or has other datasets";
    }
    for (const std::string& name : names) {
      const std::string path = fmt::format("{}/{}", group, name);
      if (first.read(path) != second.read(path)) {
        return ::testing::AssertionFailure() << a << " and " << b << " differ in " << file << path;
      }
    }
  }
  return ::testing::AssertionSuccess();
}

Index Workspace::saved_step(const std::string& run) const {
  return open(run + "/checkpoint.h5").attribute<Index>("/", "step");
}

std::map<std::string, std::uint64_t> Workspace::snapshot(const std::string& folder) const {
  std::map<std::string, std::uint64_t> files;
  for (const auto& entry : std::filesystem::directory_iterator(dir_ / folder)) {
    if (!entry.is_regular_file()) continue;
    const std::string bytes = io::read_file(entry);
    files[entry.path().filename()] = checksum(std::as_bytes(std::span(bytes)));
  }
  return files;
}

}  // namespace lockstep::testing
