#include "simulate/image/callers.h"

#include <algorithm>

namespace stallprof::simulate {

using recording::CallerRecord;
using recording::Frame;

std::vector<Frame> Callers::FramesOf(Id id) const {
  std::vector<Frame> frames;
  for (; id >= CallerRecord::kRoots; id = records_[id].parent) frames.push_back(records_[id].frame);
  std::ranges::reverse(frames);
  return frames;
}

Callers::Id Callers::Add(Id parent, Frame call) {
  const auto [known, is_new] = nodes_.try_emplace({parent, call}, records_.size());
  if (is_new) records_.push_back({known->second, parent, call});
  return known->second;
}

Callers::Id Callers::Make(Id parent, Frame call) {
  constexpr std::size_t kDeepest = 256;
  constexpr std::size_t kKeptCalls = 2;
  const std::vector<Frame> frames = FramesOf(parent);
  const auto kept = std::find(frames.rbegin(), frames.rend(), call).base();
  const auto is_kept = [&](Frame frame) { return std::find(frames.begin(), kept, frame) != kept; };
  if (kept != frames.begin() && std::all_of(kept, frames.end(), is_kept)) {
    for (auto dropped = kept; dropped != frames.end(); ++dropped) parent = records_[parent].parent;
    return parent;
  }
  if (is_full_ || frames.size() == kDeepest) {
    parent = CallerRecord::kTruncated;
    for (std::size_t i = frames.size() - std::min(frames.size(), kKeptCalls); i < frames.size();
         ++i) {
      parent = Add(parent, frames[i]);
    }
  }
  return Add(parent, call);
}

Callers::Id Callers::Child(Id parent, Frame call) {
  const auto [known, is_new] = children_.try_emplace({parent, call});
  if (is_new) known->second = Make(parent, call);
  return known->second;
}

}  // namespace stallprof::simulate
