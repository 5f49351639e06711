// Descriptors, and small files of text.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace stallprof::os {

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
  int Release() { return std::exchange(number_, -1); }
  bool WriteAll(std::string_view bytes) const;

 private:
  int number_;
};

inline std::uint64_t ModifiedNs(const struct stat& file) {
  return file.st_mtim.tv_sec * std::uint64_t{1'000'000'000} + file.st_mtim.tv_nsec;
}

// Empty if it cannot be read. For the kernel's files and our own, since it has no limit.
std::string ContentOf(const std::filesystem::path& path);

// From the first line of the form "KEY: VALUE". Empty if there is none.
std::string Field(const std::filesystem::path& path, std::string_view key);
std::optional<std::uint64_t> NumberField(const std::filesystem::path& path, std::string_view key);

}  // namespace stallprof::os
