// The append-only file: a versioned header, then compressed and checksummed chunks of records.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "recording/records.h"

namespace stallprof::recording {

constexpr std::array<char, 12> kFileMagic{"stallprof\r\n"};
constexpr std::uint32_t kFormatVersion = 2;
constexpr std::size_t kMaxChunkBytes = std::size_t{16} << 20;

template <typename Plain>
std::string_view BytesOf(const Plain& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Appends a record to the bytes of a chunk, padding `tail` with zeros.
void AppendRecord(std::string& chunk, RecordType type, std::string_view body,
                  std::string_view tail = {});

template <typename Record>
void AppendRecord(std::string& chunk, const Record& record, std::string_view tail = {}) {
  AppendRecord(chunk, Record::kType, BytesOf(record), tail);
}

// Holds no descriptor between writes, since a launcher may serve thousands of processes.
class FileWriter {
 public:
  // Fails with AlreadyExists rather than touch a file that is there. `reserved_bytes` are set aside
  // where the file system can, so that later chunks fit even on a full disk.
  static absl::StatusOr<FileWriter> Create(const std::filesystem::path& path,
                                           std::size_t reserved_bytes = 0);

  // Writes whole records as one chunk. After a failure the file ends at the chunk before.
  absl::Status Append(std::string_view records);

 private:
  explicit FileWriter(std::filesystem::path path);

  std::filesystem::path path_;
  std::uint64_t bytes_;
};

enum class FileEnd {
  kWhole,
  kTorn,     // The last chunk is cut short.
  kDamaged,  // A chunk fails its checksum; nothing after it can be read.
};

// Calls `visit` with the records of each whole chunk, until it returns false. Fails on a file
// that cannot be opened, or is of a newer version. `kept` holds the start of the file from earlier
// calls, which is not read again, and gets the whole chunks that follow.
absl::StatusOr<FileEnd> ReadChunks(const std::filesystem::path& path,
                                   absl::FunctionRef<bool(std::string_view)> visit,
                                   std::string* kept = nullptr);

// Calls `visit` with the type and body of each record. False if the lengths do not add up.
bool ForEachRecord(std::string_view records,
                   absl::FunctionRef<void(RecordType, std::string_view)> visit);

}  // namespace stallprof::recording
