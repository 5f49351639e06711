// Walks the calling thread's stack, and encodes it as a change to the path before.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "recording/records.h"
#include "sampler/hot.h"
#include "sampler/openmp/grafting.h"
#include "unwind/walker.h"

namespace stallprof::sampler {

struct StackBounds {
  std::uint64_t low;
  std::uint64_t high;
};

extern constinit unwind::RuleCache rule_cache __attribute__((visibility("hidden")));

// One per ring, used by whoever holds that ring's RingAccess.
class PathRecorder {
 public:
  // To be filled before Walk.
  unwind::Registers& registers() { return workspace_.start; }

  void Walk(StackBounds stack);

  // The next walk is likely to meet the frames of the last. The second call reads what the first
  // has asked for, so do something else between them.
  [[gnu::always_inline]] static void PrefetchPaths(const PathRecorder* recorder) {
    for (const auto& path : recorder->paths_) Prefetch(&path, 256);
  }
  void PrefetchRules() const;

  // For a sample whose own instruction is known: it goes below the last walk, or makes a path by
  // itself.
  void AddLeaf(std::uint64_t pc);
  void SetLeafOnly(std::uint64_t pc);

  // For the paths of OpenMP: see grafting.h.
  Grafting& grafting() { return grafting_; }
  void DropRuntimeLeaves();
  const Origin* CopyAsOrigin() const;  // Null if there is no more room.
  void SetTo(const Origin& origin);

  recording::PathDelta Delta() const;
  std::span<const recording::Frame> Added(const recording::PathDelta& delta) const {
    return {paths_[current_].data(), delta.added};
  }

  // The innermost of the last walk.
  std::span<const recording::LargeFrame> large_frames() const {
    return {large_frames_.data(), large_count_};
  }

  // The path was written, so the next is encoded against it.
  void Commit();
  void ForgetPrevious() { previous_count_ = 0; }

  // For the walker.
  void Clear() { count_ = large_count_ = 0; }
  void Add(const unwind::CodeModule* module, std::uint64_t pc);
  void AddExtent(std::uint64_t sp, std::uint64_t fp, std::uint64_t end);

 private:
  void OmitMiddle();
  void Graft();

  std::size_t count_;
  std::size_t previous_count_;
  std::size_t current_;
  bool complete_;
  Grafting grafting_;
  std::size_t large_count_;
  unwind::WalkWorkspace workspace_;
  std::array<recording::LargeFrame, recording::kMaxLargeFrames> large_frames_;
  std::array<std::array<recording::Frame, recording::kMaxFrames>, 2> paths_;  // Innermost first.
};

}  // namespace stallprof::sampler
