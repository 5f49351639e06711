// Finds the binaries of running processes, also those that have been deleted or replaced, or that
// lie in another mount namespace.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "collect/perf_data/mapped_file.h"

namespace stallprof::collect::attach {

class LiveFiles : public perf_data::MappedFiles {
 public:
  // The profile is built later and finds binaries by path, so those that are not at theirs are
  // copied to `copies`.
  LiveFiles(const perf_data::Description& description, std::filesystem::path copies)
      : MappedFiles(description, std::nullopt), copies_(std::move(copies)) {}

  perf_data::MappedFile& AsCodeOf(std::uint32_t tid, binary::AddressRange range,
                                  perf_data::MappedFile& file) override;

  // Makes the copies of those that have been in a call path since the last time.
  absl::Status CopyUsed();

 private:
  std::filesystem::path copies_;
  std::size_t copy_count_ = 0;
  // By path, device, inode, size and time of change, since a file can be rewritten in place.
  std::map<std::tuple<std::string, dev_t, ino_t, off_t, std::uint64_t>, perf_data::MappedFile>
      binaries_;
  std::vector<const perf_data::MappedFile*> uncopied_;
};

}  // namespace stallprof::collect::attach
