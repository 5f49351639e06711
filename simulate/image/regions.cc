#include "simulate/image/regions.h"

#include <algorithm>

namespace stallprof::simulate {

// The limits are the sampler's.
void Regions::Begin(const std::string& name, const Names& names, std::uint32_t& last_id) {
  constexpr std::size_t kMostRegions = 4096;
  constexpr std::size_t kDeepest = 128;
  const std::uint32_t parent = current().record.id;
  const bool is_new = !children_.contains({parent, name});
  if (ignored_ != 0 || open_.size() > kDeepest || (is_new && regions_.size() > kMostRegions)) {
    ++ignored_;
    is_over_limit_ = true;
    return;
  }
  if (is_new) {
    children_[{parent, name}] = regions_.size();
    regions_.push_back(
        {{++last_id, parent}, name, current().names | names.Matching(Name::Kind::kRegion, name)});
  }
  open_.push_back(children_[{parent, name}]);
  ++regions_[open_.back()].record.count;
}

// The end of an outer region ends those inside it too.
void Regions::End(const std::string& name) {
  if (ignored_ != 0) {
    --ignored_;
    return;
  }
  const auto is_it = [&](std::size_t index) { return index != 0 && regions_[index].name == name; };
  if (std::ranges::none_of(open_, is_it)) return;
  for (; !is_it(open_.back()); open_.pop_back()) ++regions_[open_.back()].record.cut_short;
  open_.pop_back();
}

}  // namespace stallprof::simulate
