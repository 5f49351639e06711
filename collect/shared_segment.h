// The launcher's end of the shared memory that recording/segment.h lays out.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <memory>
#include <string>

#include "recording/segment.h"

namespace stallprof::collect {

class SharedSegment {
 public:
  // Sets the token and the namespace in `config`, and lowers its ring count to what limits allow.
  static absl::StatusOr<std::unique_ptr<SharedSegment>> Create(recording::SamplerConfig config);
  ~SharedSegment();
  SharedSegment(const SharedSegment&) = delete;
  SharedSegment& operator=(const SharedSegment&) = delete;

  recording::SegmentHeader& header() const { return *header_; }
  // The launcher's own copy, which the program cannot overwrite.
  const recording::SamplerConfig& config() const { return config_; }
  recording::RingReader Reader(std::size_t index) const;

  // The value of recording::kSegmentVariable.
  std::string Name() const;
  bool OthersAreAttached() const;

  // Returns early if a ring is half full or a signal arrives, and true in the first case alone.
  bool Sleep(std::chrono::milliseconds longest) const;

 private:
  SharedSegment(int id, void* memory, const recording::SamplerConfig& config);

  int id_;
  recording::SegmentHeader* header_;
  recording::SamplerConfig config_;
};

}  // namespace stallprof::collect
