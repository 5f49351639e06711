#include "sampler/openmp/grafting.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <new>

#include "sampler/call_path.h"
#include "sampler/modules.h"
#include "sampler/system.h"

namespace stallprof::sampler {
namespace {

using recording::Frame;

constexpr std::size_t kArenaBytes = std::size_t{8} << 20;

constinit std::atomic<std::byte*> arena = nullptr;
constinit std::atomic<std::size_t> arena_bytes_used = 0;

std::byte* Allocate(std::size_t bytes) {
  if (arena == nullptr) {
    std::byte* none = nullptr;
    std::byte* fresh = MapMemory(kArenaBytes);
    if (fresh == nullptr) return nullptr;
    if (!arena.compare_exchange_strong(none, fresh)) Syscall(SYS_munmap, fresh, kArenaBytes);
  }
  const std::size_t offset = arena_bytes_used.fetch_add(bytes);
  return offset + bytes <= kArenaBytes ? arena + offset : nullptr;
}

// Drops each run of the runtime's frames, with the hooks' among them, that calls the program. Of
// any other run it keeps the ends: what the program called, and where that has got to. Returns how
// many frames are left.
std::size_t DropRuntimeFrames(std::span<Frame> path) {
  std::size_t kept = 0;
  for (std::size_t at = 0; at < path.size();) {
    std::size_t end = at;
    std::size_t outermost = path.size();
    for (; end < path.size(); ++end) {
      const Layer layer = LayerOf(path[end]);
      if (layer != Layer::kOpenMp && layer != Layer::kSampler) break;
      if (layer == Layer::kOpenMp) outermost = end;
    }
    if (outermost == path.size()) {
      for (end = std::max(end, at + 1); at < end; ++at) path[kept++] = path[at];
    } else if (kept == 0 || LayerOf(path[kept - 1]) != Layer::kUser) {
      path[kept++] = path[at];
      if (outermost != at) path[kept++] = path[outermost];
    }
    at = end;
  }
  return kept;
}

}  // namespace

[[gnu::noinline]] void PathRecorder::Graft() {
  Frame* path = paths_[current_].data();
  const Origin* origin = complete_ ? grafting_.Current() : nullptr;
  if (origin != nullptr) {
    while (count_ > 1 && LayerOf(path[count_ - 1]) == Layer::kSystem) --count_;
  }
  count_ = DropRuntimeFrames({path, count_});
  if (origin == nullptr) return;
  const std::size_t added = std::min(origin->frames.size(), recording::kMaxFrames - count_);
  std::memcpy(path + count_, origin->frames.data(), added * sizeof *path);
  count_ += added;
  complete_ = origin->complete && added == origin->frames.size();
}

void PathRecorder::DropRuntimeLeaves() {
  Frame* path = paths_[current_].data();
  const std::size_t leaves =
      std::find_if(path, path + count_,
                   [](Frame frame) {
                     return LayerOf(frame) != Layer::kOpenMp && LayerOf(frame) != Layer::kSampler;
                   }) -
      path;
  if (leaves == count_) return;
  count_ -= leaves;
  std::memmove(path, path + leaves, count_ * sizeof *path);
}

const Origin* PathRecorder::CopyAsOrigin() const {
  std::byte* memory = Allocate(sizeof(Origin) + count_ * sizeof(Frame));
  if (memory == nullptr) return nullptr;
  auto* frames = reinterpret_cast<Frame*>(memory + sizeof(Origin));
  std::memcpy(frames, paths_[current_].data(), count_ * sizeof *frames);
  return new (memory) Origin{{frames, count_}, complete_};
}

void PathRecorder::SetTo(const Origin& origin) {
  Clear();
  std::memcpy(paths_[current_].data(), origin.frames.data(), origin.frames.size_bytes());
  count_ = origin.frames.size();
  complete_ = origin.complete;
}

}  // namespace stallprof::sampler
