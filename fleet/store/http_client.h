// POST requests, through libcurl. It verifies certificates, and follows no redirect and no proxy.
#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>

namespace stallprof::fleet {

class HttpClient {
 public:
  struct Reply {
    long code = 0;
    std::string body;
  };

  // `credentials` are USER:PASSWORD, or empty. Fails if libcurl is not installed.
  static absl::StatusOr<HttpClient> Make(const std::string& credentials,
                                         const std::filesystem::path& ca_file,
                                         const std::atomic<bool>& is_cancelled,
                                         std::size_t most_reply_bytes);

  // The error is a clause and a remedy.
  absl::StatusOr<Reply> Post(const std::string& url, const std::string& body, int patience_seconds);

 private:
  HttpClient() = default;

  std::shared_ptr<void> handle_;
  std::size_t most_reply_bytes_ = 0;
};

}  // namespace stallprof::fleet
