#include "os/files.h"

#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <sstream>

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
  std::ostringstream content;
  content << std::ifstream(path).rdbuf();
  return std::move(content).str();
}

}  // namespace stallprof::os
