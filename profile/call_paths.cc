#include "profile/call_paths.h"

#include <utility>

#include "profile/code_table.h"

namespace stallprof::profile {

Id CallPaths::Add(std::span<const CodeAddress> frames, bool complete, bool in_kernel) {
  Id node = kNoId;
  std::size_t depth = 0;
  const auto extend = [&](CodeAddress at) {
    if (depth == last_.size() || nodes_[last_[depth]].at != at) {
      const auto [child, is_new] = children_.try_emplace({node, at}, nodes_.size());
      if (is_new) nodes_.push_back({node, at});
      last_.resize(depth);
      last_.push_back(child->second);
    }
    node = last_[depth++];
  };
  if (!complete) extend({kNoId, kTruncated});
  // An imported kernel sample with no user part has only its own address, which is in no file.
  if (in_kernel && frames.size() == 1 && frames[0] == CodeAddress{kNoId, kNoFile}) frames = {};
  for (const CodeAddress& at : frames) {
    const bool is_hidden = at == CodeAddress{kNoId, kSamplerCode} && &at != &frames.back();
    extend(is_hidden ? CodeAddress{kNoId, kSamplerCall} : at);
  }
  if (in_kernel) extend({kNoId, kKernelCode});
  ++nodes_[node].new_samples;
  return node;
}

void CallPaths::Name(CodeTable& code) {
  for (; named_ < nodes_.size(); ++named_) {
    Node& node = nodes_[named_];
    const Node parent = node.parent == kNoId ? Node{} : nodes_[node.parent];
    if (node.at == CodeAddress{kNoId, kSamplerCall}) {
      node.path = parent.path;
      continue;
    }
    const CodeTable::Step step = code.Extend(parent.path, node.at);
    node.path = step.path;
    node.is_in_allocator = step.role == FrameRole::kRuntime ? parent.is_in_allocator
                                                            : step.role == FrameRole::kAllocator;
  }
  for (Node& node : nodes_) {
    if (node.new_samples != 0) code.CountSamples(node.path, std::exchange(node.new_samples, 0));
  }
}

}  // namespace stallprof::profile
