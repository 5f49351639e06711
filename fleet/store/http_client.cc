#include "fleet/store/http_client.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <array>

namespace stallprof::fleet {
namespace {

// Loaded on first use, since every rank of `run` would pay for its thirty libraries.
void* CurlLibrary() {
  static void* const library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
  return library;
}

#define STALLPROF_CURL(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(CurlLibrary(), #function))

template <typename Value>
void SetOption(void* handle, CURLoption option, Value value) {
  STALLPROF_CURL(curl_easy_setopt)(handle, option, value);
}

struct Inbox {
  std::string& body;
  std::size_t most_bytes;
};

std::size_t TakeReply(char* bytes, std::size_t /*one*/, std::size_t count, void* context) {
  const Inbox& inbox = *static_cast<Inbox*>(context);
  if (inbox.body.size() + count > inbox.most_bytes) return 0;
  inbox.body.append(bytes, count);
  return count;
}

int CheckCancelled(void* flag, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return *static_cast<const std::atomic<bool>*>(flag) ? 1 : 0;
}

}  // namespace

absl::StatusOr<HttpClient> HttpClient::Make(const std::string& credentials,
                                            const std::filesystem::path& ca_file,
                                            const std::atomic<bool>& is_cancelled,
                                            std::size_t most_reply_bytes) {
  void* handle = CurlLibrary() == nullptr ? nullptr : STALLPROF_CURL(curl_easy_init)();
  if (handle == nullptr) {
    return absl::FailedPreconditionError(
        "a store at a URL needs libcurl.so.4, which is not installed.\nInstall libcurl4.");
  }
  HttpClient client;
  client.most_reply_bytes_ = most_reply_bytes;
  client.handle_.reset(handle, STALLPROF_CURL(curl_easy_cleanup));
  SetOption(handle, CURLOPT_NOSIGNAL, 1L);
  SetOption(handle, CURLOPT_PROXY, "");
  SetOption(handle, CURLOPT_CONNECTTIMEOUT, 10L);
  SetOption(handle, CURLOPT_EXPECT_100_TIMEOUT_MS, 0L);
  SetOption(handle, CURLOPT_WRITEFUNCTION, TakeReply);
  SetOption(handle, CURLOPT_NOPROGRESS, 0L);
  SetOption(handle, CURLOPT_XFERINFOFUNCTION, CheckCancelled);
  SetOption(handle, CURLOPT_XFERINFODATA, &is_cancelled);
  if (!credentials.empty()) SetOption(handle, CURLOPT_USERPWD, credentials.c_str());
  if (!ca_file.empty()) SetOption(handle, CURLOPT_CAINFO, ca_file.c_str());
  return client;
}

absl::StatusOr<HttpClient::Reply> HttpClient::Post(const std::string& url, const std::string& body,
                                                   int patience_seconds) {
  void* handle = handle_.get();
  Reply reply;
  Inbox inbox{reply.body, most_reply_bytes_};
  std::array<char, CURL_ERROR_SIZE> cause{};
  SetOption(handle, CURLOPT_URL, url.c_str());
  SetOption(handle, CURLOPT_POSTFIELDS, body.data());
  SetOption(handle, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  SetOption(handle, CURLOPT_TIMEOUT, long{patience_seconds});
  SetOption(handle, CURLOPT_WRITEDATA, &inbox);
  SetOption(handle, CURLOPT_ERRORBUFFER, cause.data());
  const CURLcode result = STALLPROF_CURL(curl_easy_perform)(handle);
  SetOption(handle, CURLOPT_ERRORBUFFER, static_cast<char*>(nullptr));
  STALLPROF_CURL(curl_easy_getinfo)(handle, CURLINFO_RESPONSE_CODE, &reply.code);
  if (result == CURLE_OK) return reply;
  if (result == CURLE_WRITE_ERROR) {
    return absl::UnavailableError(
        fmt::format("its reply is over {} MB.\nCheck that it is ClickHouse, or ask about fewer "
                    "jobs or a shorter time.",
                    most_reply_bytes_ / 1'000'000));
  }
  const bool is_untrusted =
      result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE;
  return absl::UnavailableError(fmt::format(
      "{}.\n{}", cause[0] != '\0' ? cause.data() : STALLPROF_CURL(curl_easy_strerror)(result),
      is_untrusted
          ? "Use the host name that its certificate has, and name its issuer's certificate "
            "as ca_file in the settings."
          : "Check that ClickHouse runs there, and that this is its port for HTTP or HTTPS."));
}

}  // namespace stallprof::fleet
