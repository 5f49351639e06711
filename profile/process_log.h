// All that one program image recorded, but for its samples, which are too many to hold.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "profile/call_log.h"
#include "recording/decoder.h"

namespace stallprof::profile {

struct LoggedModule {
  recording::ModuleRecord record;
  std::string path;
};

struct LoggedThread {
  recording::ThreadStartRecord start;
  recording::CpuClocks clocks;  // The latest.
  std::uint64_t last_seen_ns;
  std::uint64_t sampler_ns = 0;
  std::string name;
  bool ended = false;
  recording::PausedRecord paused{};
  std::uint64_t estimated_ns = 0;
  std::optional<std::int64_t> queued_ns;
};

struct LoggedRegion {
  recording::RegionRecord record;
  std::vector<std::uint64_t> readings;
  std::string name;
};

struct HeapEvent {
  enum class Kind : std::uint8_t { kAllocate, kMap, kMapFile, kFree, kUnmap, kName, kUnname };
  std::uint64_t time_ns;
  std::uint64_t address;
  std::uint64_t bytes;
  Kind kind;
  bool in_fresh_region = false;
  std::uint32_t site = 0;  // An index into `sites`, `mapped_files` or `data_names`.
  std::uint32_t stream = 0;
  float weight = 1;  // The number of blocks that this one stands for.
};

struct ProcessLog {
  std::optional<recording::ProcessStartRecord> start;
  std::map<std::uint32_t, LoggedModule> modules;  // By id.
  std::vector<LoggedThread> threads;              // In the order of their start records.
  std::vector<HeapEvent> heap_events;
  std::vector<std::vector<recording::Frame>> sites;  // Call paths, outermost first.
  std::vector<std::string> mapped_files;
  std::vector<std::string> data_names;
  std::map<std::uint32_t, LoggedRegion> regions;  // By id.
  std::vector<recording::LossRecord> losses;
  CallLog calls;
  std::uint64_t samples = 0;
  std::uint64_t values = 0;
  std::uint64_t last_seen_ns = 0;
  std::optional<std::uint64_t> end_noticed_ns;
  recording::FileEnd file_end = recording::FileEnd::kWhole;
  std::size_t chunks = 0;
};

absl::StatusOr<ProcessLog> ReadProcessLog(const std::filesystem::path& path,
                                          std::size_t max_chunks = ~std::size_t{0},
                                          std::string* kept = nullptr);

// Follows which thread owns the stream that records are coming from.
class ThreadFollower : public recording::RecordVisitor {
 public:
  void OnStream(const recording::StreamRecord& record) override { stream_ = record.id; }
  void OnThreadStart(const recording::ThreadStartRecord& /*record*/) override {
    owners_[stream_] = threads_++;
  }

 protected:
  std::uint32_t stream() const { return static_cast<std::uint32_t>(stream_); }
  // An index into ProcessLog::threads.
  std::optional<std::uint32_t> thread() const {
    const auto owner = owners_.find(stream_);
    return owner == owners_.end() ? std::nullopt : std::optional(owner->second);
  }
  const absl::flat_hash_map<std::uint64_t, std::uint32_t>& owners() const { return owners_; }

 private:
  std::uint64_t stream_ = 0;
  std::uint32_t threads_ = 0;
  absl::flat_hash_map<std::uint64_t, std::uint32_t> owners_;
};

}  // namespace stallprof::profile
