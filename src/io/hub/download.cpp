#include <cstdlib>
#include <optional>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/weights.hpp"

#include "io/hub/digest.hpp"
#include "io/hub/http.hpp"
#include "io/hub/model.hpp"
#include "io/hub/retries.hpp"

namespace lockstep::io::hub {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int kMostRedirects = 10;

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

std::string bare_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

// `digest`, if given, learns the hash of a file that the hub redirects to.
http::Response follow(http::Request request, const HubOptions& options, Digest* digest = nullptr) {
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
    if (const Digest named = Digest::of_etag(bare_etag(response.header("x-linked-etag")));
        digest != nullptr && !named.start.empty()) {
      *digest = named;
    }
    request.url = response.redirect;
  }
  return {.problem = "it redirects without end"};
}

bool is_denial(const http::Response& response) {
  return response.status == 401 || response.status == 403 || response.status == 404;
}

// Such as a proxy's or a sharing site's, which must not stay in the cache as the weights.
bool is_web_page(std::string_view start) {
  const std::string text = lower_case(std::string(trimmed(start.substr(0, 100), "\r\n")));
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
  for (Retries retries(options);
       retries.wait_after(follow({.url = model.listing_url(options), .body = take}, options));) {
    text.clear();
  }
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

http::Response ask_about(const Model& model, const HubOptions& options) {
  for (Retries retries(options);;) {
    http::Response response = follow({.url = model.url(options)}, options);
    if (!retries.wait_after(response)) return response;
  }
}

// Sets the model's file to the one that the repository has, and asks about it.
http::Response find_file(Model& model, const HubOptions& options) {
  const auto ask_for = [&](std::string_view file) {
    model.file = file;
    return ask_about(model, options);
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

Listing listing_in(const http::Response& response, const Model& model, const HubOptions& options) {
  const bool large = describes_large_file(response);
  if (!large && (response.status != 200 || !response.problem.empty())) {
    throw_refusal(response, model, options);
  }
  Listing listing{response.header("x-repo-commit"),
                  bare_etag(response.header(large ? "x-linked-etag" : "etag")),
                  std::strtoull(response.header(large ? "x-linked-size" : "content-length").c_str(),
                                nullptr, 10)};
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
  Digest digest;
  /// Throws the error for an answer that is no file.
  std::function<void(const http::Response&)> refuse;
};

/// One file's way into the cache, over as many requests as that takes.
class Download {
 public:
  Download(Source source, fs::path blob, const HubOptions& options)
      : source_(std::move(source)), blob_(std::move(blob)), options_(&options) {}

  /// Leaves the blob complete and verified, or absent.
  void run() {
    begin_anew();
    Retries retries(*options_);
    for (std::uint64_t furthest = 0;;) {
      const http::Response response = request_rest();
      if (has_body(response) && response.problem.empty()) break;
      if (done_ > std::exchange(furthest, std::max(furthest, done_))) retries.start_over();
      if (!retries.wait_after(response)) source_.refuse(response);
    }
    if (!source_.digest.fits(file_->read_back())) {
      source_.refuse(
          {.problem = fmt::format("what came does not have the hash {}, so it is damaged "
                                  "or another file",
                                  source_.digest.start)});
    }
    file_->commit();
  }

 private:
  static bool has_body(const http::Response& response) {
    return response.status == 200 || response.status == 206;
  }

  void begin_anew() {
    file_.emplace(blob_);
    done_ = 0;
    take("");
  }

  http::Response request_rest() {
    // Without a version or a digest, nothing would show that two parts are of different files.
    if (done_ > 0 && version_.empty() && source_.digest.start.empty()) begin_anew();
    // All that was due came before the connection broke, and a range cannot be empty.
    if (done_ > 0 && done_ == source_.size) begin_anew();
    bool opened = false;
    const auto open = [&](const http::Response& response) {
      opened = true;
      if (response.status == 200) {
        if (done_ > 0) begin_anew();
        version_ = response.header("etag").starts_with('"') ? response.header("etag") : "";
      } else if (!response.header("content-range").starts_with(fmt::format("bytes {}-", done_))) {
        source_.refuse({.problem = "another part came than was asked for"});
      }
    };
    http::Response response = follow({.url = source_.url,
                                      .body = [&](std::string_view piece) { take(piece); },
                                      .before_body = open,
                                      .offset = done_,
                                      .version = version_},
                                     *options_, &source_.digest);
    if (has_body(response) && response.problem.empty() && (!opened || done_ < source_.size)) {
      response.problem =
          opened ? fmt::format("only {} of {} bytes came", done_, source_.size) : "nothing came";
      response.interrupted = true;
    }
    return response;
  }

  void take(std::string_view piece) {
    if (done_ == 0 && is_web_page(piece)) {
      throw BadInput("{} gives a web page. Name the address of the file itself", source_.url);
    }
    done_ += piece.size();
    const std::uint64_t most = source_.size > 0 ? source_.size : kMaxWeightBytes;
    if (done_ > most) source_.refuse({.problem = fmt::format("more than {} bytes came", most)});
    file_->append(piece);
    if (options_->progress) options_->progress(done_, source_.size);
  }

  Source source_;
  fs::path blob_;
  const HubOptions* options_;
  std::optional<AtomicFile> file_;
  std::uint64_t done_ = 0;
  /// The strong ETag of what has come, if it had one.
  std::string version_;
};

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

fs::path bring(const Model& model, const Listing& listing, const HubOptions& options) {
  const fs::path blob = model.folder(options) / "blobs" / listing.etag;
  fs::path file = model.snapshot(options, listing.commit);
  std::error_code absent;
  if (fs::file_size(file, absent) != listing.size) {
    // By commit, in case the branch has moved since it was listed.
    const Source source{
        Model{model.repository, listing.commit, model.file}.url(options), listing.size,
        Digest::of_etag(listing.etag),
        [&](const http::Response& response) { throw_refusal(response, model, options); }};
    if (fs::file_size(blob, absent) != listing.size) Download(source, blob, options).run();
    link(blob, file);
  }
  if (model.revision != listing.commit) {
    write_file(model.folder(options) / "refs" / model.revision, listing.commit);
  }
  return file;
}

}  // namespace

void download(const std::string& url, const Digest& digest, const fs::path& file,
              const HubOptions& options) {
  const auto refuse = [&](const http::Response& response) {
    if (is_denial(response)) {
      throw BadInput("there is no file to be had at {} ({}). Check the address", url,
                     cause(response));
    }
    throw Failure("cannot download {} ({}). {}", url, cause(response), how_to_bring(url));
  };
  Download({.url = url, .digest = digest, .refuse = refuse}, file, options).run();
}

fs::path download(Model model, const HubOptions& options) {
  const http::Response response = find_file(model, options);
  return bring(model, listing_in(response, model, options), options);
}

std::optional<fs::path> download_if_any(const Model& model, const HubOptions& options) {
  const http::Response response = ask_about(model, options);
  if (response.status != 404) return bring(model, listing_in(response, model, options), options);
  if (const std::string commit = response.header("x-repo-commit"); is_plain_name(commit)) {
    write_file(model.absence(options, commit), "");
  }
  return std::nullopt;
}

}  // namespace lockstep::io::hub
