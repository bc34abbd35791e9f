#include "lockstep/run/model/weights.hpp"
#include "lockstep/run/recipe/recipe.hpp"

#include "cli/workspace.hpp"
#include "support/mock_server.hpp"
#include "support/scoped_variable.hpp"

namespace lockstep::testing {
namespace {

/// The program itself is always started offline here, as on a compute node.
class Download : public Workspace {
 protected:
  static MockServer::Answer serving(const std::string& body) {
    return [body](const std::string&) {
      return fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{}", body.size(), body);
    };
  }

  std::string trained_weights() const {
    EXPECT_THAT(train("first", set({"steps=1"})), succeeds());
    return contents_of(dir_ / "first/checkpoint.h5");
  }

  /// What the command does on a host with internet.
  void download(const std::string& recipe, const Words& overrides) const {
    const ScopedVariable cache("XDG_CACHE_HOME", dir_ / "cache");
    const ScopedVariable online("HF_HUB_OFFLINE", std::nullopt);
    const ScopedVariable direct("no_proxy", "127.0.0.1");
    run::Log silent;
    run::cache_weights(run::parse_recipe(contents_of(dir_ / recipe), recipe, overrides), silent);
  }
};

TEST_F(Download, LetsAHostWithoutInternetTrain) {
  const MockServer server(serving(trained_weights()));
  const Words weights = {"model.weights=" + server.url() + "/first.h5"};
  EXPECT_THAT(train("run", set(weights)), fails_with(2, {"not in the cache", "lockstep download"}));
  download("recipe.yaml", weights);
  EXPECT_THAT(lockstep(Words{"download", "recipe.yaml"} + weights),
              succeeds({"tensors in", "cache/lockstep/weights"}));
  EXPECT_THAT(train("run", set(weights + Words{"steps=1"})), succeeds({"Weights from http"}));
  EXPECT_EQ(server.requests().size(), 1);
}

TEST_F(Download, FetchesATeacherThatIsInUse) {
  const MockServer server(serving(trained_weights()));
  dir_.write("pupil.yaml", "{task: detect, batch: 8, steps: 1, model: {backbone: yolo-fastest}}");
  const Words teacher = {"distill.teacher=" + server.url() + "/teacher.h5"};
  download("pupil.yaml", teacher);
  EXPECT_EQ(server.requests().size(), 0);
  const Words taught = teacher + Words{"distill.weight=1"};
  download("pupil.yaml", taught);
  EXPECT_THAT(lockstep(Words{"download", "pupil.yaml"} + taught),
              succeeds({"needs no download", "distill.teacher http", "tensors in"}));
}

TEST_F(Download, RefusesWhatIsNoWeightsFile) {
  const MockServer server(serving("no weights"));
  EXPECT_THROW(download("recipe.yaml", {"model.weights=" + server.url() + "/model.safetensors"}),
               BadInput);
}

}  // namespace
}  // namespace lockstep::testing
