#include "analysis/mpi_sites.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>

#include "recording/call_records.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using recording::CallKind;
using recording::Direction;

// Tells a site's class from the partners that each rank had there.
class Partners {
 public:
  void Add(Id process, std::int64_t rank, std::int64_t world_size, CallKind kind,
           const profile::CallRow& row) {
    if (row.group == recording::kNoGroup) return;
    has_wildcard_ |= row.group == recording::kAnySource;
    is_on_world_ &= row.group == recording::kWorld;
    // A collective's direction only tells whether the rank was its root.
    const bool is_in = kind != CallKind::kCollective && row.direction() == Direction::kIn;
    const std::int64_t peer = row.peer.value_or(-1);
    const auto [first, is_new] = by_rank_.try_emplace({process, is_in}, peer, row.group);
    changes_ |= first->second != std::pair(peer, row.group);
    Rule& rule = rules_[is_in ? 1 : 0];
    const std::array terms{peer, (peer - rank + world_size) % world_size, peer ^ rank};
    if (!rule.terms) rule.terms = terms;
    for (std::size_t i = 0; i < terms.size(); ++i) rule.holds[i] &= terms[i] == (*rule.terms)[i];
  }

  // A persistent request has its peer for life, however many of them one call starts.
  std::string_view Class(bool is_persistent) const {
    if (by_rank_.empty()) return {};
    if (has_wildcard_ || (changes_ && !is_persistent)) return "dynamic";
    const bool follows_rule = std::ranges::all_of(
        rules_, [](const Rule& rule) { return std::ranges::count(rule.holds, true) != 0; });
    return is_on_world_ && follows_rule ? "static" : "dynamically analysable";
  }

 private:
  // For all ranks, the peer is the same, or as far away, or differs in the same bits.
  struct Rule {
    std::optional<std::array<std::int64_t, 3>> terms;
    std::array<bool, 3> holds{true, true, true};
  };

  absl::flat_hash_map<std::pair<Id, bool>, std::pair<std::int64_t, std::int64_t>> by_rank_;
  std::array<Rule, 2> rules_;
  bool changes_ = false;
  bool has_wildcard_ = false;
  bool is_on_world_ = true;
};

struct Gathered {
  MpiSite site;
  Partners partners;
  absl::flat_hash_map<Id, std::int64_t> ns_by_process;
  std::map<std::int64_t, Traffic> received_by_size;

  void Add(Id process, const profile::CallRow& row) {
    site.calls += row.calls;
    site.ns += row.ns;
    ns_by_process[process] += row.ns;
    if (row.direction() == Direction::kNone) return;
    const Traffic traffic{row.transfers, row.bytes, row.ns};
    const bool is_in = row.direction() == Direction::kIn;
    (is_in ? site.received : site.sent) += traffic;
    (is_in ? received_by_size : site.by_size)[row.up_to_bytes] += traffic;
  }

  MpiSite Finish() && {
    if (site.kind != CallKind::kPointToPoint || site.sent.transfers == 0) {
      for (const auto& [size, traffic] : received_by_size) site.by_size[size] += traffic;
    }
    site.ranks = std::ssize(ns_by_process);
    for (const auto& [process, ns] : ns_by_process) site.longest_ns = std::max(site.longest_ns, ns);
    site.communication_class = partners.Class(site.call.starts_with("MPI_Start"));
    return std::move(site);
  }
};

}  // namespace

std::int64_t MpiSite::bytes() const {
  std::int64_t sum = 0;
  for (const auto& [size, traffic] : by_size) sum += traffic.bytes;
  return sum;
}

std::vector<MpiSite> MpiSites(const Selection& selection, const Calls& calls) {
  const profile::Catalog& catalog = selection.catalog();
  std::int64_t world_size = 1;
  for (const profile::Process& process : catalog.processes) {
    world_size = std::max(world_size, process.rank.value_or(0) + 1);
  }
  // The compiler's copies of one call in the source are one site.
  std::map<std::tuple<std::string, std::string, CallKind>, Gathered> by_text;
  std::vector<Gathered*> by_site(calls.lists().sites.size());
  calls.ForEach([&](const profile::CallRow& row, const profile::CallSite& site) {
    if (!recording::IsMpi(site.kind())) return;
    Gathered*& gathered = by_site[row.site];
    if (gathered == nullptr) {
      const std::string text = PathText(catalog, site.path);
      gathered = &by_text
                      .try_emplace({site.name, text, site.kind()},
                                   Gathered{{site.name, text, site.path, site.kind()}})
                      .first->second;
    }
    const Id process = catalog.threads[row.thread].process;
    gathered->Add(process, row);
    gathered->partners.Add(process, catalog.processes[process].rank.value_or(0), world_size,
                           site.kind(), row);
  });
  std::vector<MpiSite> sites;
  sites.reserve(by_text.size());
  for (auto& [key, gathered] : by_text) sites.push_back(std::move(gathered).Finish());
  std::ranges::stable_sort(sites, std::greater(), &MpiSite::ns);
  return sites;
}

}  // namespace stallprof::analysis
