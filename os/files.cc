#include "os/files.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <fstream>

namespace stallprof::os {

Descriptor::~Descriptor() {
  if (is_open()) close(number_);
}

bool Descriptor::WriteAll(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t wrote = write(number_, bytes.data(), bytes.size());
    if (wrote == 0 || (wrote < 0 && errno != EINTR)) return false;
    if (wrote > 0) bytes.remove_prefix(wrote);
  }
  return true;
}

std::string ContentOf(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string content;
  std::array<char, 4096> part;
  while (file.is_open()) {
    const ssize_t bytes = read(file.get(), part.data(), part.size());
    if (bytes == 0 || (bytes < 0 && errno != EINTR)) break;
    if (bytes > 0) content.append(part.data(), bytes);
  }
  return content;
}

std::string Field(const std::filesystem::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find_first_not_of(" \t", key.size());
    if (line.starts_with(key) && colon != std::string::npos && line[colon] == ':') {
      return std::string(absl::StripAsciiWhitespace(line.substr(colon + 1)));
    }
  }
  return "";
}

std::optional<std::uint64_t> NumberField(const std::filesystem::path& path, std::string_view key) {
  const std::string text = Field(path, key);
  std::uint64_t number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  return parsed.ec == std::errc() ? std::optional(number) : std::nullopt;
}

}  // namespace stallprof::os
