#include "sampler/call_path.h"

#include <algorithm>
#include <cstring>

#include "sampler/modules.h"
#include "sampler/stack_reader.h"

namespace stallprof::sampler {
namespace {

using recording::kMaxFrames;

// A path that is too long keeps both its ends.
constexpr std::size_t kOuterFrames = 1024;
constexpr std::size_t kInnerFrames = kMaxFrames - kOuterFrames;

recording::Frame FrameAt(const unwind::CodeModule* module, std::uint64_t pc) {
  return module == nullptr ? recording::MakeFrame(0, pc)
                           : recording::MakeFrame(module->id, pc - module->bias);
}

}  // namespace

alignas(4096) constinit unwind::RuleCache rule_cache;

void PathRecorder::Add(const unwind::CodeModule* module, std::uint64_t pc) {
  const std::size_t slot =
      count_ < kMaxFrames ? count_ : kInnerFrames + (count_ - kInnerFrames) % kOuterFrames;
  paths_[current_][slot] = FrameAt(module, pc);
  ++count_;
}

void PathRecorder::AddExtent(std::uint64_t sp, std::uint64_t fp, std::uint64_t end) {
  if (end < sp + recording::kLargeFrameBytes || large_count_ == large_frames_.size() ||
      count_ > kMaxFrames) {
    return;
  }
  large_frames_[large_count_++] = {paths_[current_][count_ - 1], sp, fp, end};
}

STALLPROF_HOT_CODE void PathRecorder::PrefetchRules() const {
  const std::span frames(paths_[current_ ^ 1].data(), std::min<std::size_t>(previous_count_, 96));
  for (const recording::Frame frame : frames) {  // A frame is its own key.
    Prefetch(rule_cache.PlaceOf(frame));
  }
  PrefetchModules(frames);
}

STALLPROF_HOT_CODE [[gnu::flatten]] void PathRecorder::Walk(StackBounds stack) {
  StackReader reader(stack, workspace_.start.values[unwind::kStackPointer]);
  ModuleFinder finder;
  complete_ = unwind::Walker(reader, finder, *this, rule_cache, workspace_).Walk();
  if (count_ > kMaxFrames) OmitMiddle();
  if (grafting_.is_on) Graft();
}

[[gnu::noinline]] void PathRecorder::OmitMiddle() {
  recording::Frame* outer = paths_[current_].data() + kInnerFrames;
  std::rotate(outer, outer + (count_ - kInnerFrames) % kOuterFrames, outer + kOuterFrames);
  *outer = recording::kOmittedFrames;
  count_ = kMaxFrames;
}

void PathRecorder::AddLeaf(std::uint64_t pc) {
  recording::Frame* path = paths_[current_].data();
  // A full path gives up the frame next to those that it has left out already.
  const std::size_t moved = count_ < kMaxFrames ? count_++ : kInnerFrames - 1;
  std::memmove(path + 1, path, moved * sizeof *path);
  path[0] = FrameAt(ModuleFinder().Find(pc), pc);
}

void PathRecorder::SetLeafOnly(std::uint64_t pc) {
  Clear();
  AddLeaf(pc);
  complete_ = false;
}

STALLPROF_HOT_CODE recording::PathDelta PathRecorder::Delta() const {
  const auto& path = paths_[current_];
  const auto& previous = paths_[current_ ^ 1];
  std::size_t kept = 0;
  while (kept < count_ && kept < previous_count_ &&
         path[count_ - 1 - kept] == previous[previous_count_ - 1 - kept]) {
    ++kept;
  }
  return {static_cast<std::uint16_t>(kept), static_cast<std::uint16_t>(count_ - kept),
          complete_ ? 1U : 0U};
}

STALLPROF_HOT_CODE void PathRecorder::Commit() {
  previous_count_ = count_;
  current_ ^= 1;
}

}  // namespace stallprof::sampler
