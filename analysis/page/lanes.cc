#include "analysis/page/lanes.h"

#include <fmt/format.h>

#include <map>
#include <span>

#include "analysis/summary.h"

namespace stallprof::analysis {
namespace {

using profile::Id;

constexpr std::size_t kMostThreadLanes = 4096;
constexpr std::size_t kMostGroups = 16384;

// The chosen threads of each rank, or outside a parallel job of each process.
std::vector<std::vector<Id>> ThreadsByOwner(const Selection& selection) {
  const profile::Catalog& catalog = selection.catalog();
  std::map<std::int64_t, std::vector<Id>> by_owner;
  for (Id id = 0; id < catalog.threads.size(); ++id) {
    const Id process = catalog.threads[id].process;
    if (!selection.threads()[id]) continue;
    by_owner[catalog.processes[process].rank.value_or(process)].push_back(id);
  }
  std::vector<std::vector<Id>> threads;
  threads.reserve(by_owner.size());
  for (auto& [owner, own] : by_owner) threads.push_back(std::move(own));
  return threads;
}

std::string GroupName(const profile::Process& first, const profile::Process& last) {
  if (first.rank && last.rank) {
    return first.rank == last.rank ? fmt::format("rank {}", *first.rank)
                                   : fmt::format("ranks {}-{}", *first.rank, *last.rank);
  }
  if (&first != &last) return fmt::format("processes {} to {}", first.pid, last.pid);
  return fmt::format("{} (pid {})", first.program.substr(first.program.rfind('/') + 1), first.pid);
}

}  // namespace

Lanes::Lanes(const Selection& selection) : lane_of_(selection.threads().size(), profile::kNoId) {
  const profile::Catalog& catalog = selection.catalog();
  const std::vector<std::vector<Id>> owners = ThreadsByOwner(selection);
  const std::size_t threads = std::ranges::count(selection.threads(), true);
  const bool is_by_thread = threads <= kMostThreadLanes;
  const std::size_t step = (owners.size() + kMostGroups - 1) / kMostGroups;
  for (std::size_t at = 0; at < owners.size(); at += step) {
    const auto members = std::span(owners).subspan(at, std::min(step, owners.size() - at));
    const profile::Process& first = catalog.processes[catalog.threads[members.front()[0]].process];
    const profile::Process& last = catalog.processes[catalog.threads[members.back()[0]].process];
    const auto group = static_cast<Id>(groups_.size());
    const std::string name = GroupName(first, last);
    groups_.push_back({name, first.host, first.rank, last.rank});
    if (!is_by_thread) lanes_.push_back({name, name, group});
    for (const std::vector<Id>& own : members) {
      for (const Id id : own) {
        const profile::Thread& thread = catalog.threads[id];
        if (is_by_thread) {
          const std::string own_name = fmt::format("{} (tid {})", thread.name, thread.tid);
          lanes_.push_back(
              {first.rank ? fmt::format("{}: {}", name, own_name) : own_name, own_name, group});
        }
        lanes_.back().threads.push_back(id);
        lanes_.back().is_idle &= catalog.HasClocks() && IsIdle(TimesOf(thread));
        lane_of_[id] = static_cast<Id>(lanes_.size() - 1);
      }
    }
  }
  if (is_by_thread) return;
  notes_.push_back(
      fmt::format("The {} threads are shown as {} sums, each over {}.", threads, lanes_.size(),
                  step == 1 ? "a rank or process" : fmt::format("{} ranks or processes", step)));
}

}  // namespace stallprof::analysis
