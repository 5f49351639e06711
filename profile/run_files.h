// The recordings in a run's directory. Listing them is all that it takes to check a profile's age.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace stallprof::profile {

struct RunFiles {
  struct Image {
    std::string name;
    std::uint64_t bytes;
  };

  std::filesystem::path directory;
  // The name of each launcher's file, with the recordings of its images by serial.
  std::map<std::string, std::map<std::uint32_t, Image>> launches;
  std::uint64_t image_bytes = 0;
  std::string digest;  // Changes when a file is added or grows.
};

absl::StatusOr<RunFiles> ListRunFiles(const std::filesystem::path& directory);

}  // namespace stallprof::profile
