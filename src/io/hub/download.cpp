#include <cstdlib>
#include <thread>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "lockstep/base/error.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/weights.hpp"

#include "io/hub/http.hpp"
#include "io/hub/model.hpp"
#include "io/hub/strings.hpp"

namespace lockstep::io::hub {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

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

bool is_denial(const http::Response& response) {
  return response.status == 401 || response.status == 403 || response.status == 404;
}

std::string cause(const http::Response& response) {
  return response.problem.empty() ? fmt::format("HTTP {}", response.status) : response.problem;
}

// Such as a proxy's or a sharing site's, which must not stay in the cache as the weights.
bool is_web_page(std::string_view start) {
  const std::string text = lower_case(trimmed(start.substr(0, 100)));
  return text.starts_with("<!doctype") || text.starts_with("<html");
}

[[noreturn]] void throw_refusal(const http::Response& response, const Model& model,
                                const HubOptions& options) {
  if (is_denial(response)) {
    throw BadInput(
        "{} is not a file, and {} offers no weights for a model of that name at revision {} (HTTP "
        "{}). "
        "Check the name; a private or gated model needs {}",
        model.repository, options.endpoint, model.revision, response.status,
        options.token.empty() ? "a token in HF_TOKEN" : "a token with access to it");
  }
  throw Failure("cannot download {} from {} ({}). {}", model.repository, options.endpoint,
                cause(response), how_to_bring(model, options));
}

// The weights files at the top of the repository; none if it cannot be listed.
std::vector<std::string> listed_weights(const Model& model, const HubOptions& options) {
  constexpr std::size_t kLargestListing = std::size_t{16} << 20U;
  std::string text;
  const auto take = [&](std::string_view piece) {
    if (text.size() > kLargestListing)
      throw_refusal({.problem = "its listing is endless"}, model, options);
    text += piece;
  };
  follow({.url = model.listing_url(options), .body = take}, options);
  std::vector<std::string> names;
  bool named = false;
  const auto watch = [&](int /*depth*/, Json::parse_event_t event, const Json& value) {
    if (named && value.is_string()) names.push_back(value.get<std::string>());
    named = event == Json::parse_event_t::key && value == "rfilename";
    return true;
  };
  if (Json::parse(text, watch, /*allow_exceptions=*/false).is_discarded()) return {};
  std::erase_if(names,
                [](const auto& name) { return !is_plain_name(name) || !names_weights(name); });
  return names;
}

// Sets the model's file to the one that the repository has, and asks about it.
http::Response find_file(Model& model, const HubOptions& options) {
  const auto ask_for = [&](std::string_view file) {
    model.file = file;
    return follow({.url = model.url(options)}, options);
  };
  http::Response response = ask_for(kWeightsFile);
  if (response.status == 404) response = ask_for(kPickledFile);
  if (response.status != 404) return response;
  const std::vector<std::string> names = listed_weights(model, options);
  if (names.size() > 1) {
    model.file = names.front();
    throw BadInput("{} has several weights files: {}. Give the address of one, such as {}",
                   model.repository, fmt::join(names, ", "), model.url(options));
  }
  return names.empty() ? response : ask_for(names.front());
}

Listing ask(Model& model, const HubOptions& options) {
  const http::Response response = find_file(model, options);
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

struct Source {
  std::string url;
  /// 0 if unknown.
  std::uint64_t size = 0;
  /// Throws the error for an answer that is no file.
  std::function<void(const http::Response&)> refuse;
};

// Leaves `blob` complete, or absent and the response's problem set.
http::Response try_transfer(const Source& source, const fs::path& blob, const HubOptions& options) {
  AtomicFile file(blob);
  const std::uint64_t most = source.size > 0 ? source.size : kMaxWeightBytes;
  std::uint64_t done = 0;
  const auto take = [&](std::string_view piece) {
    if (done == 0 && is_web_page(piece)) {
      throw BadInput("{} gives a web page. Name the address of the file itself", source.url);
    }
    done += piece.size();
    if (done > most) source.refuse({.problem = fmt::format("more than {} bytes came", most)});
    file.append(piece);
    if (options.progress) options.progress(done, source.size);
  };
  take("");
  http::Response response = follow({.url = source.url, .body = take}, options);
  if (response.status != 200 || !response.problem.empty()) return response;
  if (done < source.size) {
    response.problem = fmt::format("only {} of {} bytes came", done, source.size);
  } else if (done == 0) {
    response.problem = "nothing came";
  } else {
    file.commit();
  }
  return response;
}

void transfer(const Source& source, const fs::path& blob, const HubOptions& options) {
  for (int attempt = 1;; ++attempt) {
    const http::Response response = try_transfer(source, blob, options);
    if (response.status == 200 && response.problem.empty()) return;
    const bool may_pass =
        response.status == 200 || response.status == 429 || response.status >= 500;
    if (!may_pass || attempt == kAttempts) source.refuse(response);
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

void download(const std::string& url, const fs::path& file, const HubOptions& options) {
  const auto refuse = [&](const http::Response& response) {
    if (is_denial(response)) {
      throw BadInput("there is no file to be had at {} ({}). Check the address", url,
                     cause(response));
    }
    throw Failure("cannot download {} ({}). {}", url, cause(response), how_to_bring(url));
  };
  transfer({.url = url, .refuse = refuse}, file, options);
}

fs::path download(Model model, const HubOptions& options) {
  const Listing listing = ask(model, options);
  const fs::path blob = model.folder(options) / "blobs" / listing.etag;
  fs::path weights = model.weights(options, listing.commit);
  std::error_code absent;
  if (fs::file_size(weights, absent) != listing.size) {
    // By commit, in case the branch has moved since it was listed.
    const Source source{
        Model{model.repository, listing.commit, model.file}.url(options), listing.size,
        [&](const http::Response& response) { throw_refusal(response, model, options); }};
    if (fs::file_size(blob, absent) != listing.size) transfer(source, blob, options);
    link(blob, weights);
  }
  if (model.revision != listing.commit) {
    write_file(model.folder(options) / "refs" / model.revision, listing.commit);
  }
  return weights;
}

}  // namespace lockstep::io::hub
