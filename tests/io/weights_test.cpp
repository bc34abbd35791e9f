#include <array>
#include <atomic>
#include <bit>
#include <filesystem>
#include <string>

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"
#include "lockstep/io/hub.hpp"
#include "lockstep/io/safetensors.hpp"

#include "support/mock_server.hpp"
#include "support/scoped_variable.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::io {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::contents_of;
using ::testing::Each;
using ::testing::HasSubstr;
using testing::MockServer;
using testing::ScopedVariable;
using testing::TempDir;
using testing::throws_with;

std::string length_field(std::uint64_t length) {
  const auto bytes = std::bit_cast<std::array<char, 8>>(length);
  return {bytes.begin(), bytes.end()};
}

std::string safetensors(const std::string& header, const std::string& data) {
  return length_field(header.size()) + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}})", name, dtype,
                     shape, offsets);
}

NamedTensors parse(const std::string& contents) {
  return read_safetensors(TempDir().write("w.safetensors", contents));
}

std::string sample_file() {
  return safetensors(R"({"__metadata__":{"format":"pt"},)" + entry("a", "BF16", "1,2", "8,12") +
                         "," + entry("empty", "F32", "0,3", "8,8") + "," +
                         entry("n", "I64", "", "0,8") + "}  ",
                     length_field(7) + "\xc0\x3f\x00\xc0"s);
}

TEST(Safetensors, ReadsScalarsEmptyTensorsAndHalves) {
  const NamedTensors expected{
      {"a", Tensor::from_floats({1, 2}, std::array{1.5F, -2.F}, DType::bf16)},
      {"empty", Tensor::zeros(DType::f32, {0, 3})},
      {"n", Tensor::from_floats({}, std::array{7.F}, DType::i64)}};
  EXPECT_EQ(parse(sample_file()), expected);
}

TEST(Safetensors, WhatIsWrittenReadsBack) {
  const NamedTensors tensors = parse(sample_file());
  const std::map<std::string, std::string> metadata{{"task", "reid"}};
  const TempDir folder;
  const auto file = folder.write("w.safetensors", safetensors_bytes(tensors, metadata));
  EXPECT_EQ(read_safetensors(file), tensors);
  EXPECT_EQ(read_safetensors_metadata(file), metadata);
}

TEST(Safetensors, RefusesEveryTruncationAndAnAddedByte) {
  const std::string whole = sample_file();
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT([&] { parse(whole.substr(0, size)); }, throws_with<BadInput>("w.safetensors"));
  }
  EXPECT_THAT([&] { parse(whole + "x"); }, throws_with<BadInput>("damaged"));
}

TEST(Safetensors, SaysWhatIsWrongWithAHeader) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {entry("a", "F32", "2", "0,4"), "does not match"},
      {entry("a", "F32", "1", "8,4"), "does not match"},
      {entry("a", "F32", "4611686018427387905", "0,4"), "does not match"},
      {entry("a", "F32", "-1", "0,4"), "lacks a valid"},
      {entry("a", "F32", "1.0", "0,4"), "lacks a valid"},
      {entry("a", "F32", "1", "0"), "lacks a valid"},
      {R"("a":3)", "lacks a valid"},
      {entry("a", "U8", "1000000000000", "0,1000000000000"), "it holds 4"},
      {entry("a", "U8", "3", "1,4"), "does not start"},
      {entry("a", "U8", "4", "0,4") + "," + entry("b", "U8", "4", "0,4"), "does not start"},
      {entry("a", "U8", "4", "0,4") + "," + entry("a", "U8", "4", "0,4"), "twice"},
      {entry(R"(\u001b[2J)", "F8_E4M3", "4", "0,4"), R"("\u001b[2J" has the type "F8_E4M3")"},
      {R"("a":)" + std::string(100'000, '['), "nested"},
      {"'a'", "JSON"}};
  for (const auto& one : cases) {
    EXPECT_THAT([&] { parse(safetensors("{" + one.first + "}", "1234")); },
                throws_with<BadInput>(one.second));
  }
  EXPECT_THAT([] { parse(length_field(~0ULL) + "{}"); }, throws_with<BadInput>("header claims"));
}

constexpr auto kCommit = "0123456789abcdef0123456789abcdef01234567";

std::string response(int status, const std::string& headers, const std::string& body = "") {
  return fmt::format("HTTP/1.1 {} X\r\nConnection: close\r\n{}\r\n{}", status, headers, body);
}

std::string redirect_to(const std::string& url, const std::string& etag = "e1") {
  return response(302, fmt::format("Location: {}\r\nX-Repo-Commit: {}\r\nX-Linked-ETag: \"{}\"\r\n"
                                   "X-Linked-Size: 7\r\nContent-Length: 0\r\n",
                                   url, kCommit, etag));
}

// Of "weights", by sha256sum and by `git hash-object`.
constexpr auto kSha256 = "9a129038d9a00aed0cf6a7ea059ca50a813449061ab87848cf1a13eafdf33b2c";
constexpr auto kGitName = "3ab313fff6f41bb35969cd359e9ddfb8033b3ac2";

MockServer::Answer always(const std::string& text) {
  return [text](const std::string& /*request*/) { return text; };
}

class Hub : public ::testing::Test {
 protected:
  HubOptions options(const MockServer& server) const {
    return {.cache = cache_.path(),
            .downloads = cache_ / "downloads",
            .endpoint = server.url(),
            .token = "secret",
            .first_pause = std::chrono::milliseconds(1)};
  }
  fs::path fetch(const MockServer& server, const char* name = "org/net.v1") const {
    return hub_weights(name, options(server));
  }
  std::vector<fs::path> cached_files() const {
    std::vector<fs::path> files;
    for (const auto& file : fs::recursive_directory_iterator(cache_.path())) {
      if (!file.is_directory()) files.push_back(file);
    }
    return files;
  }

  ScopedVariable no_proxy_{"no_proxy", "*"};
  TempDir cache_;
  fs::path folder_ = cache_ / "models--org--net.v1";
  MockServer store_{always(response(200, "", "weights"))};
  MockServer hub_{always(redirect_to(store_.url() + "/blob"))};
  MockServer unreachable_{nullptr};
};

TEST_F(Hub, FillsTheStandardCacheAndThenNeedsNoNetwork) {
  const fs::path weights = fetch(hub_);
  EXPECT_EQ(weights, folder_ / "snapshots" / kCommit / "model.safetensors");
  EXPECT_EQ(contents_of(weights), "weights");
  EXPECT_EQ(fs::read_symlink(weights), "../../blobs/e1");
  EXPECT_EQ(contents_of(folder_ / "refs/main"), kCommit);
  EXPECT_THAT(hub_.requests().at(0), HasSubstr("/org/net.v1/resolve/main/model.safetensors"));

  EXPECT_EQ(fetch(unreachable_), weights);
  EXPECT_EQ(fetch(unreachable_, ("org/net.v1@"s + kCommit).c_str()), weights);
}

TEST_F(Hub, AConfigIsOfTheCachedCommitAndItsAbsenceIsRemembered) {
  const fs::path weights = fetch(hub_);
  const MockServer server([&](const std::string& request) {
    return request.find("/config.json ") != std::string::npos
               ? redirect_to(store_.url(), "e2")
               : response(404, fmt::format("X-Repo-Commit: {}\r\n", kCommit));
  });
  for (const MockServer* asked : {&server, &std::as_const(unreachable_)}) {
    EXPECT_EQ(find_beside_weights("org/net.v1", "config.json", options(*asked)),
              weights.parent_path() / "config.json");
    EXPECT_EQ(find_beside_weights("org/net.v1", "other.json", options(*asked)), std::nullopt);
  }
  EXPECT_THAT(server.requests(), Each(HasSubstr("/resolve/"s + kCommit)));
}

TEST_F(Hub, RevisionsShareABlob) {
  fetch(hub_, "org/net.v1@refs/pr/1");
  EXPECT_THAT(hub_.requests().at(0), HasSubstr("/resolve/refs%2Fpr%2F1/"));
  fs::remove_all(folder_ / "snapshots");
  EXPECT_EQ(contents_of(fetch(hub_)), "weights");
  EXPECT_EQ(store_.requests().size(), 1);
}

TEST_F(Hub, TheTokenStaysWithTheEndpoint) {
  const MockServer renaming([&](const std::string& request) {
    return request.find(" /org/") != std::string::npos ? response(307, "Location: /new/name\r\n")
                                                       : redirect_to(store_.url());
  });
  EXPECT_EQ(contents_of(fetch(renaming)), "weights");
  EXPECT_THAT(renaming.requests(), Each(HasSubstr("Authorization: Bearer secret\r\n")));
  EXPECT_THAT(store_.requests(), ::testing::ElementsAre(::testing::Not(HasSubstr("secret"))));
}

TEST_F(Hub, ADownloadOfTheWrongSizeLeavesNothing) {
  for (const char* body : {"weig", "weights and more"}) {
    const MockServer store(always(response(200, "", body)));
    EXPECT_THAT([&] { fetch(MockServer(always(redirect_to(store.url())))); },
                throws_with<Failure>("7 bytes came"));
    EXPECT_THAT(cached_files(), ::testing::IsEmpty());
  }
}

TEST_F(Hub, TriesAgainAfterABrokenTransfer) {
  std::atomic<int> calls = 0;
  const MockServer store([&](const std::string& /*request*/) {
    return response(200, "Content-Length: 7\r\n", calls++ == 0 ? "wei" : "weights");
  });
  EXPECT_EQ(contents_of(fetch(MockServer(always(redirect_to(store.url()))))), "weights");
}

TEST_F(Hub, ProgressIsReportedAndCanEndTheDownload) {
  HubOptions watched = options(hub_);
  watched.progress = [](std::uint64_t done, std::uint64_t total) {
    if (done == total) throw Failure("stopped at {}", done);
  };
  EXPECT_THAT([&] { hub_weights("org/net", watched); }, throws_with<Failure>("stopped at 7"));
  EXPECT_THAT(cached_files(), ::testing::IsEmpty());
}

TEST_F(Hub, ExplainsAnswersThatAreNoFile) {
  const auto given = [&](const std::string& answer) {
    return [this, answer] { fetch(MockServer(always(answer))); };
  };
  EXPECT_THAT(given(response(404, "")), throws_with<BadInput>("org/net.v1", "Check the name"));
  EXPECT_THAT(given(response(503, "")), throws_with<Failure>("HTTP 503"));
  EXPECT_THAT(given(response(200, "")), throws_with<Failure>("proxy"));
  EXPECT_THAT(given(response(302, "Location: /again\r\n")), throws_with<Failure>("without end"));
  EXPECT_THAT(given(redirect_to(store_.url(), "../e1")), throws_with<Failure>("not the hub's"));
  EXPECT_THAT(cached_files(), ::testing::IsEmpty());
  EXPECT_THAT(given(redirect_to("file://" + cache_.write("local", "weights").string())),
              throws_with<Failure>("https://"));
}

TEST_F(Hub, WithoutInternetItSaysHowToBringTheFile) {
  EXPECT_THAT([&] { fetch(unreachable_); },
              throws_with<Failure>("login node", "model.weights=", cache_.path().string()));
  HubOptions offline = options(hub_);
  offline.offline = true;
  EXPECT_THAT([&] { hub_weights("org/net", offline); }, throws_with<BadInput>("HF_HUB_OFFLINE"));
  EXPECT_THAT(hub_.requests(), ::testing::IsEmpty());
}

TEST_F(Hub, TellsFilesFromNames) {
  const fs::path file = cache_.write("local/model.safetensors", "");
  EXPECT_EQ(find_weights(file, options(hub_)), file);
  EXPECT_EQ(find_weights(file.parent_path(), options(hub_)), file);
  for (const char* text : {"weights/r50.safetensors", "./r50", "../r50", "/r50", "a/b/c", "r50", "",
                           "a/b@", "a/b@../c", "a/b?c"}) {
    EXPECT_THAT([&] { find_weights(text, options(hub_)); },
                throws_with<BadInput>("no weights file"));
  }
  EXPECT_THAT(hub_.requests(), ::testing::IsEmpty());
  EXPECT_EQ(contents_of(find_weights("org/net", options(hub_))), "weights");
}

TEST_F(Hub, FallsBackOnPickledWeights) {
  const auto offering = [&](const std::string& listing, const std::string& file) {
    return [this, listing, file](const std::string& request) {
      if (request.find(" /api/models/org/net.v1/revision/main ") != std::string::npos) {
        return response(200, "", R"({"siblings":[{"rfilename":"README.md"},)" + listing + "]}");
      }
      return request.find('/' + file + ' ') != std::string::npos ? redirect_to(store_.url())
                                                                 : response(404, "");
    };
  };
  const std::string two = R"({"rfilename":"a.pth"},{"rfilename":"b.pth"})";
  EXPECT_THAT([&] { fetch(MockServer(offering(two, "a.pth"))); },
              throws_with<BadInput>("a.pth, b.pth", "/resolve/main/a.pth"));
  EXPECT_THAT([&] { fetch(MockServer(offering(R"({"rfilename":"../a.pth"})", "a.pth"))); },
              throws_with<BadInput>("Check the name"));
  for (const char* file : {"pytorch_model.bin", "net.pth"}) {
    const fs::path weights = fetch(MockServer(offering(R"({"rfilename":"net.pth"})", file)));
    EXPECT_EQ(weights, folder_ / "snapshots" / kCommit / file);
    EXPECT_EQ(fetch(unreachable_), weights);
    fs::remove_all(folder_);
  }
}

TEST_F(Hub, AnAddressIsDownloadedOnceAndGetsNoToken) {
  const MockServer site(always(response(302, "Location: " + store_.url() + "/blob\r\n")));
  const std::string address = site.url() + "/v1/r50.pth?raw=true";
  HubOptions offline = options(hub_);
  offline.offline = true;
  EXPECT_THAT([&] { find_weights(address, offline); }, throws_with<BadInput>("HF_HUB_OFFLINE"));

  const fs::path file = find_weights(address, options(hub_));
  EXPECT_EQ(contents_of(file), "weights");
  EXPECT_EQ(file.filename(), "r50.pth");
  EXPECT_EQ(find_weights(address, offline), file);
  EXPECT_THAT(site.requests(), ::testing::ElementsAre(::testing::Not(HasSubstr("secret"))));
  EXPECT_NE(find_weights(site.url() + "/v2/r50.pth", options(hub_)), file);
  EXPECT_EQ(find_weights(site.url() + "/..", options(hub_)).filename(), "weights");
}

TEST_F(Hub, PyTorchsCopyOfAHashedFileServesIfItIsSound) {
  HubOptions with_torch = options(hub_);
  with_torch.torch_home = cache_ / "torch";
  const std::string name = fmt::format("/r50-{:.8}.pth", kSha256);
  const fs::path hashed = cache_.write("torch/checkpoints" + name, "weights");
  cache_.write("torch/checkpoints/r50.pth", "theirs");
  EXPECT_EQ(find_weights(store_.url() + name, with_torch), hashed);
  EXPECT_EQ(contents_of(find_weights(store_.url() + "/r50.pth", with_torch)), "weights");
  cache_.write("torch/checkpoints" + name, "weighs");
  EXPECT_EQ(contents_of(find_weights(store_.url() + name, with_torch)), "weights");
}

TEST_F(Hub, WhatLacksItsKnownHashLeavesNothing) {
  const MockServer altered(always(response(200, "", "wEights")));
  for (const char* hash : {kSha256, kGitName}) {
    const MockServer hub(always(redirect_to(altered.url(), hash)));
    EXPECT_THAT([&] { fetch(hub); }, throws_with<Failure>(hash, "damaged"));
    EXPECT_THAT([&] { find_weights(hub.url() + "/w.bin", options(hub)); },
                throws_with<Failure>(hash));
    EXPECT_THAT(cached_files(), ::testing::IsEmpty());
    EXPECT_EQ(contents_of(fetch(MockServer(always(redirect_to(store_.url(), hash))))), "weights");
    fs::remove_all(folder_);
  }
  EXPECT_THAT([&] { find_weights(store_.url() + "/r50-19c8e357.pth", options(hub_)); },
              throws_with<Failure>("hash 19c8e357"));
  EXPECT_THAT(cached_files(), ::testing::IsEmpty());
  EXPECT_EQ(contents_of(find_weights(store_.url() + "/r50-20240131.pth", options(hub_))),
            "weights");
}

TEST_F(Hub, ABusyServerIsAskedSixTimesAndARefusalOnce) {
  for (const auto& [status, requests] : {std::pair{408, 6}, {429, 6}, {503, 6}, {403, 1}}) {
    const MockServer hub(always(response(status, "")));
    EXPECT_THROW(fetch(hub), Error);
    EXPECT_EQ(hub.requests().size(), requests) << status;
  }
  std::atomic<int> calls = 0;
  const MockServer recovering([&](const std::string& /*request*/) {
    if (++calls == 1) return ""s;
    return calls % 2 == 0 ? response(429, "") : redirect_to(store_.url());
  });
  EXPECT_EQ(contents_of(fetch(recovering)), "weights");
}

TEST_F(Hub, APauseIsAsLongAsTheServerAsksAndCanBeEnded) {
  for (const char* header : {"Retry-After: 55\r\n", "RateLimit: \"api\";r=0;t=55\r\n"}) {
    const MockServer hub(always(response(429, header)));
    HubOptions impatient = options(hub);
    impatient.pausing = [](const std::string& sentence) { throw Failure("{}", sentence); };
    EXPECT_THAT([&] { hub_weights("org/net", impatient); }, throws_with<Failure>("again in 56 s"));
  }
}

TEST_F(Hub, ABrokenTransferGoesOnWhereItStopped) {
  // A byte at a time, which takes more requests than there are retries.
  const MockServer store([](const std::string& request) {
    const std::size_t range = request.find("Range: bytes=");
    if (range == std::string::npos)
      return response(200, "ETag: \"v1\"\r\nContent-Length: 7\r\n", "w");
    const std::size_t at = request[range + 13] - '0';
    return response(
        206, fmt::format("Content-Range: bytes {}-6/7\r\nContent-Length: {}\r\n", at, 7 - at),
        "weights"s.substr(at, 1));
  });
  EXPECT_EQ(contents_of(find_weights(store.url() + "/w.bin", options(hub_))), "weights");
  EXPECT_EQ(store.requests().size(), 7);
  EXPECT_THAT(store.requests().back(), HasSubstr("If-Range: \"v1\""));

  const MockServer replaced([](const std::string& request) {
    const bool first = request.find("Range") == std::string::npos;
    return response(200, "ETag: \"v\"\r\nContent-Length: 7\r\n", first ? "old" : "weights");
  });
  EXPECT_EQ(contents_of(find_weights(replaced.url() + "/w.bin", options(hub_))), "weights");
}

TEST_F(Hub, AnAddressThatGivesNoWeightsLeavesNothing) {
  const auto given = [&](const std::string& answer) {
    return [this, answer] {
      const MockServer site(always(answer));
      find_weights(site.url() + "/r50.pth", options(hub_));
    };
  };
  EXPECT_THAT(given(response(404, "")), throws_with<BadInput>("r50.pth", "HTTP 404"));
  EXPECT_THAT(given(response(200, "", "\n<!doctype html>")), throws_with<BadInput>("web page"));
  EXPECT_THAT(given(response(200, "Content-Length: 7\r\n", "wei")),
              throws_with<Failure>("login node"));
  EXPECT_THAT(cached_files(), ::testing::IsEmpty());
}

TEST(HubOptions, FollowTheStandardVariables) {
  const TempDir dir;
  dir.write("huggingface/token", "stored\n");
  const ScopedVariable xdg("XDG_CACHE_HOME", dir.path());
  const ScopedVariable home("HF_HOME", {});
  const ScopedVariable cache("HF_HUB_CACHE", {});
  const ScopedVariable old_cache("HUGGINGFACE_HUB_CACHE", {});
  const ScopedVariable token("HF_TOKEN", {});
  const ScopedVariable token_path("HF_TOKEN_PATH", {});
  const ScopedVariable implicit("HF_HUB_DISABLE_IMPLICIT_TOKEN", {});
  const ScopedVariable offline("HF_HUB_OFFLINE", "0");
  const ScopedVariable endpoint("HF_ENDPOINT", "https://mirror.example/");
  EXPECT_EQ(HubOptions::from_environment().cache, dir / "huggingface/hub");
  EXPECT_EQ(HubOptions::from_environment().token, "stored");
  EXPECT_EQ(HubOptions::from_environment().endpoint, "https://mirror.example");
  EXPECT_FALSE(HubOptions::from_environment().offline);

  home.set(dir / "home");
  token.set("given");
  offline.set("True");
  EXPECT_EQ(HubOptions::from_environment().cache, dir / "home/hub");
  EXPECT_EQ(HubOptions::from_environment().token, "given");
  EXPECT_TRUE(HubOptions::from_environment().offline);

  cache.set(dir / "own");
  EXPECT_EQ(HubOptions::from_environment().cache, dir / "own");
}

}  // namespace
}  // namespace lockstep::io
