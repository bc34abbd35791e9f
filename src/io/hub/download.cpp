#include <cstdlib>
#include <thread>

#include "lockstep/base/error.hpp"
#include "lockstep/io/files.hpp"

#include "io/hub/http.hpp"
#include "io/hub/model.hpp"

namespace lockstep::io::hub {
namespace {

namespace fs = std::filesystem;

constexpr int kMostRedirects = 10;
constexpr int kAttempts = 3;

/// What the hub says about a file.
struct Listing {
  std::string commit;
  std::string etag;
  /// 0 if unknown.
  std::uint64_t size = 0;
};

// Scheme, host and port, with the slash that ends them.
std::string origin_of(const std::string& url) {
  return url.substr(0, url.find('/', url.find("//") + 2)) + '/';
}

// The hub describes a large file in its redirect to the store that holds it.
bool describes_large_file(const http::Response& response) {
  return !response.redirect.empty() && !response.header("x-linked-etag").empty();
}

http::Response follow(http::Request request, const HubOptions& options) {
  request.stall_limit = options.stall_limit;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    request.token = request.url.starts_with(origin_of(options.endpoint)) ? options.token : "";
    http::Response response = http::send(request);
    if (response.redirect.empty() || (!request.body && describes_large_file(response))) {
      return response;
    }
    if (request.url.starts_with("https://") && !response.redirect.starts_with("https://")) {
      return {.problem = "it redirects to an unencrypted address"};
    }
    request.url = response.redirect;
  }
  return {.problem = "it redirects without end"};
}

[[noreturn]] void throw_refusal(const http::Response& response, const Model& model,
                                const HubOptions& options) {
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    throw BadInput(
        "{} is not a file, and {} offers no {} for a model of that name at revision {} (HTTP {}). "
        "Check the name; a private or gated model needs {}",
        model.repository, options.endpoint, kWeightsFile, model.revision, response.status,
        options.token.empty() ? "a token in HF_TOKEN" : "a token with access to it");
  }
  const std::string why =
      response.problem.empty() ? fmt::format("HTTP {}", response.status) : response.problem;
  throw Failure("cannot download {} from {} ({}). {}", model.repository, options.endpoint, why,
                how_to_bring(model, options));
}

Listing ask(const Model& model, const HubOptions& options) {
  const http::Response response = follow({.url = model.url(options)}, options);
  const bool large = describes_large_file(response);
  if (!large && (response.status != 200 || !response.problem.empty())) {
    throw_refusal(response, model, options);
  }
  Listing listing{response.header("x-repo-commit"),
                  response.header(large ? "x-linked-etag" : "etag"),
                  std::strtoull(response.header(large ? "x-linked-size" : "content-length").c_str(),
                                nullptr, 10)};
  if (listing.etag.starts_with("W/")) listing.etag.erase(0, 2);
  std::erase(listing.etag, '"');
  if (!is_plain_name(listing.commit) || !is_plain_name(listing.etag)) {
    throw_refusal({.problem = "the answer is not the hub's; a proxy may be in the way"}, model,
                  options);
  }
  return listing;
}

// Leaves `blob` complete, or absent and the response's problem set.
http::Response try_transfer(const Model& model, const Listing& listing, const fs::path& blob,
                            const HubOptions& options) {
  AtomicFile file(blob);
  std::uint64_t done = 0;
  const auto take = [&](std::string_view piece) {
    done += piece.size();
    if (listing.size > 0 && done > listing.size) {
      throw_refusal({.problem = fmt::format("more than {} bytes came", listing.size)}, model,
                    options);
    }
    file.append(piece);
    if (options.progress) options.progress(done, listing.size);
  };
  take("");
  // By commit, in case the branch has moved since it was listed.
  const Model pinned{model.repository, listing.commit};
  http::Response response = follow({.url = pinned.url(options), .body = take}, options);
  if (response.status != 200 || !response.problem.empty()) return response;
  if (done < listing.size) {
    response.problem = fmt::format("only {} of {} bytes came", done, listing.size);
  } else {
    file.commit();
  }
  return response;
}

void transfer(const Model& model, const Listing& listing, const fs::path& blob,
              const HubOptions& options) {
  for (int attempt = 1;; ++attempt) {
    const http::Response response = try_transfer(model, listing, blob, options);
    if (response.status == 200 && response.problem.empty()) return;
    const bool may_pass =
        response.status == 200 || response.status == 429 || response.status >= 500;
    if (!may_pass || attempt == kAttempts) throw_refusal(response, model, options);
    std::this_thread::sleep_for(attempt * std::chrono::milliseconds(250));
  }
}

// Where there are no symbolic links the blob itself moves, as with huggingface_hub.
void link(const fs::path& blob, const fs::path& name) {
  std::error_code error;
  if (fs::exists(name, error)) return;
  fs::create_directories(name.parent_path(), error);
  fs::create_symlink(blob.lexically_relative(name.parent_path()), name, error);
  if (fs::exists(name, error)) return;
  fs::rename(blob, name, error);
  if (error) throw Failure("cannot write {}: {}", name.string(), error.message());
}

}  // namespace

fs::path download(const Model& model, const HubOptions& options) {
  const Listing listing = ask(model, options);
  const fs::path blob = model.folder(options) / "blobs" / listing.etag;
  fs::path weights = model.weights(options, listing.commit);
  std::error_code absent;
  if (fs::file_size(weights, absent) != listing.size) {
    if (fs::file_size(blob, absent) != listing.size) transfer(model, listing, blob, options);
    link(blob, weights);
  }
  if (model.revision != listing.commit) {
    write_file(model.folder(options) / "refs" / model.revision, listing.commit);
  }
  return weights;
}

}  // namespace lockstep::io::hub
