#include "profile/variable_finder.h"

#include <algorithm>
#include <map>

namespace stallprof::profile {
namespace {

constexpr std::size_t kMostFrames = 24;
constexpr std::size_t kMostSites = 8;
constexpr std::size_t kMostPathsKept = 256;
constexpr std::size_t kMostPathsTried = 6;
// A call path that allocated less than this part of what the largest did has no say.
constexpr double kLeastSiteShare = 0.02;

}  // namespace

void VariableFinder::NoteSite(BucketKey bucket, std::span<const CodeAddress> frames, double bytes) {
  while (!frames.empty() && frames.back().module == kNoId) frames = frames.first(frames.size() - 1);
  frames = frames.last(std::min(frames.size(), kMostFrames));
  std::vector<CodeAddress> own(frames.rbegin(), frames.rend());
  std::vector<Site>& sites = buckets_[bucket].sites;
  const auto known = std::ranges::find(sites, own, &Site::frames);
  if (known == sites.end()) {
    sites.push_back({bytes, std::move(own)});
  } else {
    known->bytes += bytes;
  }
  std::ranges::stable_sort(sites, std::greater(), &Site::bytes);
  if (sites.size() > kMostSites) sites.pop_back();
}

void VariableFinder::NoteType(BucketKey bucket, const binary::Type* type) {
  if (type != nullptr && type->Element().bytes > 1) buckets_[bucket].types = {{&type->Element()}};
}

void VariableFinder::NoteAccess(BucketKey bucket, Id path) {
  Evidence& evidence = buckets_[bucket];
  ++evidence.samples;
  auto& counts = evidence.samples_by_path;
  // Paths that were seen once make room for those of a later phase.
  if (counts.size() >= kMostPathsKept && !counts.contains(path)) {
    counts.erase(std::ranges::min_element(counts, {}, [](auto& each) { return each.second; }));
  }
  ++counts[path];
}

std::vector<binary::CallFrame> VariableFinder::CallFrames(std::span<const CodeAddress> frames) {
  std::vector<binary::CallFrame> calls;
  for (const CodeAddress at : frames) {
    binary::Binary* file = code_.BinaryOf(at.module);
    if (file == nullptr) break;
    calls.push_back(
        {&file->data(), at.address, code_.FramesAt(at).back().role == FrameRole::kUser});
  }
  return calls;
}

// Those of the C library alone do not count.
bool VariableFinder::HasTypes(std::span<const CodeAddress> frames) {
  return std::ranges::any_of(CallFrames(frames), [](const binary::CallFrame& call) {
    return call.may_name && call.module->HasTypesAt(call.pc);
  });
}

const binary::Holders& VariableFinder::HoldersOf(Site& site) {
  if (site.holders) return *site.holders;
  std::vector<binary::CallFrame> calls = CallFrames(site.frames);
  if (!HasTypes(site.frames)) {
    calls.resize(std::min(calls.size(), kMostUntypedFrames));
    const auto can_name = [](const binary::CallFrame& call) {
      return call.may_name && call.module->MayWriteGlobal(call.pc);
    };
    while (!calls.empty() && !can_name(calls.back())) calls.pop_back();
  }
  site.holders = binary::HoldersOfBlock(calls);
  return *site.holders;
}

std::span<const binary::TypedPlace> VariableFinder::TypesOf(BucketKey bucket) {
  Evidence& evidence = buckets_[bucket];
  if (evidence.types) return *evidence.types;
  std::vector<binary::TypedPlace>& types = evidence.types.emplace();
  if (evidence.sites.empty() || !HasTypes(evidence.sites[0].frames)) return types;
  types = HoldersOf(evidence.sites[0]).types;
  // One function may allocate for callers that give its blocks different types.
  for (Site& site : evidence.sites) {
    const std::vector<binary::TypedPlace>& others = HoldersOf(site).types;
    std::erase_if(types, [&others](const binary::TypedPlace& own) {
      const auto is_like = [&own](const auto& other) {
        return other.element->IsLike(*own.element);
      };
      return own.place.stride != 0 || own.place.offset > 0 ||
             (!others.empty() && std::ranges::none_of(others, is_like));
    });
  }
  std::ranges::stable_sort(types, std::greater(), [](const binary::TypedPlace& own) {
    return std::pair(own.place.offset == 0, own.element->bytes);
  });
  return types;
}

// A bucket's call paths differ above its three calls, so a name must be good for all of them.
std::string VariableFinder::NameBySites(Evidence& evidence) {
  if (evidence.sites.empty()) return {};
  std::vector<std::string> names = HoldersOf(evidence.sites[0]).names;
  for (Site& site : evidence.sites) {
    if (names.empty() || site.bytes < kLeastSiteShare * evidence.sites[0].bytes) break;
    const std::vector<std::string>& others = HoldersOf(site).names;
    std::erase_if(names, [&](const auto& name) { return std::ranges::count(others, name) == 0; });
  }
  return names.empty() ? "" : names.back();
}

// The name by which most of the samples reached it, and of those the one from furthest out.
std::string VariableFinder::NameByAccesses(const Evidence& evidence) {
  std::vector<std::pair<Id, std::int64_t>> paths(evidence.samples_by_path.begin(),
                                                 evidence.samples_by_path.end());
  std::ranges::stable_sort(paths, std::greater(), [](const auto& each) { return each.second; });
  paths.resize(std::min(paths.size(), kMostPathsTried));
  std::map<std::string, std::int64_t> votes;
  std::vector<std::string> names;
  std::int64_t all = 0;
  for (const auto& [leaf, samples] : paths) {
    std::vector<CodeAddress> frames;
    for (Id path = leaf; path != kNoId && frames.size() < kMostFrames;
         path = catalog_.paths[path].parent) {
      const Location& location = catalog_.locations[catalog_.paths[path].location];
      if (location.inlined) continue;
      frames.push_back({catalog_.functions[location.function].module,
                        static_cast<std::uint64_t>(location.address)});
    }
    all += samples;
    if (!HasTypes(frames)) continue;
    std::vector<std::string> own = binary::HoldersOfAccess(CallFrames(frames)).names;
    for (auto name = own.rbegin(); name != own.rend(); ++name) {
      if (std::find(own.rbegin(), name, *name) == name) votes[*name] += samples;
      names.push_back(*name);
    }
  }
  const auto best = std::ranges::find_if(names, [&](auto& name) { return 2 * votes[name] > all; });
  return best == names.end() ? "" : *best;
}

std::string VariableFinder::NameOf(BucketKey bucket) {
  Evidence& evidence = buckets_[bucket];
  if (!evidence.name) {
    evidence.name = NameBySites(evidence);
    if (evidence.name->empty()) evidence.name = NameByAccesses(evidence);
  }
  return *evidence.name;
}

}  // namespace stallprof::profile
