// The recordings of one launch. A directory that is claimed here is removed unless it is finished.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "collect/run_directory.h"
#include "recording/launch.h"

namespace stallprof::collect::perf_data {

// Errors have the code kAborted, since they are complete and say nothing about the input.
class Output {
 public:
  Output() = default;
  // Adds recordings to a launch that the caller writes.
  explicit Output(std::filesystem::path launch_path) : launch_path_(std::move(launch_path)) {}
  ~Output();
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;

  // As ClaimRunDirectory. Comes before all that follows.
  absl::Status Claim(const std::filesystem::path& requested, const std::string& program);
  bool is_claimed() const { return directory_.has_value(); }
  const std::filesystem::path& path() const { return directory_->shown; }

  // Its serial is the new value of `recordings`.
  absl::StatusOr<recording::FileWriter> AddRecording();
  std::uint32_t recordings() const { return recordings_; }

  // perf's losses belong to a CPU's buffer and to no process, so they get a recording to
  // themselves. Those of several calls add up.
  absl::Status AddLosses(std::uint64_t lost_samples, std::uint64_t throttles);

  // Renumbers the samples' events for a list in which `event` has been moved to the front.
  absl::Status MakeEventFirst(std::uint16_t event);

  absl::Status Finish(const recording::Launch& launch, const recording::Outcome& outcome);

  // Adds the remedy to a FileWriter's error.
  static absl::Status WithRemedy(const absl::Status& written);

 private:
  std::optional<RunDirectory> directory_;
  std::filesystem::path launch_path_;
  std::optional<recording::FileWriter> losses_;
  std::uint32_t recordings_ = 0;
  bool finished_ = false;
};

}  // namespace stallprof::collect::perf_data
