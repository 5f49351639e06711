// Files that only the operator may read, and that a crash leaves whole.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace stallprof::fleet {

// With its parents. One that exists must not be writable by other users.
absl::Status MakePrivateDirectory(const std::filesystem::path& path);

// Readers see the old file or the whole new one. A durable one survives a power cut.
absl::Status ReplaceFile(const std::filesystem::path& path, std::string_view content,
                         bool is_durable, unsigned mode = 0600);

std::string ContentOf(const std::filesystem::path& path);  // Empty if it cannot be read.

class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  bool WriteAll(std::string_view bytes) const;

 private:
  int number_;
};

}  // namespace stallprof::fleet
