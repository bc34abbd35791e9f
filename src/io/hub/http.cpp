#include "io/hub/http.hpp"

#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <utility>

#include <curl/curl.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/files.hpp"
#include "lockstep/io/hub.hpp"

namespace lockstep::io::http {
namespace {

// A firewall that drops packets should not keep a job waiting for long.
constexpr long kConnectSeconds = 10;

struct Transfer {
  const Request* request = nullptr;
  CURL* curl = nullptr;
  Response response;
  bool in_body = false;
  /// Exceptions must not pass through libcurl.
  std::exception_ptr thrown;
};

std::size_t on_header(const char* data, std::size_t /*one*/, std::size_t size, void* context) {
  auto& headers = static_cast<Transfer*>(context)->response.headers;
  const std::string_view line(data, size);
  const std::size_t colon = line.find(':');
  if (line.starts_with("HTTP/")) {
    headers.clear();  // Those so far were a proxy's.
  } else if (colon != std::string_view::npos) {
    headers[lower_case(std::string(line.substr(0, colon)))] =
        trimmed(line.substr(colon + 1), "\r\n");
  }
  return size;
}

std::size_t on_body(const char* data, std::size_t /*one*/, std::size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  const Request& request = *transfer.request;
  long& status = transfer.response.status;
  curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &status);
  if (status != 200 && status != 206) return size;
  try {
    if (!std::exchange(transfer.in_body, true) && request.before_body) {
      request.before_body(transfer.response);
    }
    request.body({data, size});
    return size;
  } catch (...) {
    transfer.thrown = std::current_exception();
    return 0;
  }
}

// libcurl reads the proxy variables by itself, but not these.
void use_certificate_variables(CURL* curl) {
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    if (const auto file = environment(name)) {
      curl_easy_setopt(curl, CURLOPT_CAINFO, file->c_str());
      break;
    }
  }
  if (const auto folder = environment("SSL_CERT_DIR")) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, folder->c_str());
  }
}

bool is_interruption(CURLcode result) {
  constexpr std::array kInterruptions{CURLE_COULDNT_RESOLVE_PROXY,
                                      CURLE_COULDNT_RESOLVE_HOST,
                                      CURLE_COULDNT_CONNECT,
                                      CURLE_SSL_CONNECT_ERROR,
                                      CURLE_OPERATION_TIMEDOUT,
                                      CURLE_PARTIAL_FILE,
                                      CURLE_GOT_NOTHING,
                                      CURLE_SEND_ERROR,
                                      CURLE_RECV_ERROR,
                                      CURLE_HTTP2,
                                      CURLE_HTTP2_STREAM};
  return std::ranges::count(kInterruptions, result) > 0;
}

using HeaderList = std::unique_ptr<curl_slist, void (*)(curl_slist*)>;

/// Not libcurl's own resuming, which fails if the server answers with the whole file.
HeaderList range_headers(const Request& request) {
  curl_slist* list = nullptr;
  if (request.offset > 0) {
    list = curl_slist_append(list, fmt::format("Range: bytes={}-", request.offset).c_str());
    if (!request.version.empty()) {
      list = curl_slist_append(list, ("If-Range: " + request.version).c_str());
    }
  }
  return {list, curl_slist_free_all};
}

void configure(Transfer& transfer) {
  CURL* curl = transfer.curl;
  const Request& request = *transfer.request;
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.body ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "lockstep");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.stall_limit.count()));
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  if (!request.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }
  use_certificate_variables(curl);
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Response send(const Request& request) {
  if (!is_url(request.url)) {
    return {.problem = "the address does not start with https:// or http://"};
  }
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  std::array<char, CURL_ERROR_SIZE> detail{};
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  if (started != CURLE_OK || !curl) throw Failure("libcurl could not start");

  Transfer transfer{&request, curl.get()};
  configure(transfer);
  const HeaderList headers = range_headers(request);
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl.get(), CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode result = curl_easy_perform(curl.get());
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);

  Response& response = transfer.response;
  if (result != CURLE_OK) {
    response.problem = detail[0] != '\0' ? detail.data() : curl_easy_strerror(result);
    response.interrupted = is_interruption(result);
  }
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &response.status);
  const char* redirect = nullptr;
  curl_easy_getinfo(curl.get(), CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) response.redirect = redirect;
  return response;
}

}  // namespace lockstep::io::http
