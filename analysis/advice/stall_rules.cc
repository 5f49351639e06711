// Bound by memory or the TLB: which structure, and what about its use makes the code wait.
#include <fmt/format.h>

#include <array>
#include <bit>
#include <cstdlib>

#include "analysis/advice/rules.h"
#include "analysis/advice/stall.h"
#include "analysis/loop_costs.h"
#include "analysis/sharing.h"
#include "analysis/simulated_views.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;

constexpr std::int64_t kPageBytes = 4096;
constexpr std::int64_t kPastTlbBytes = 32 << 20;

struct StallCase {
  const Facts& facts;
  const Stall& stall;
  const profile::Bucket& bucket;

  std::string pattern() const { return stall.access == nullptr ? "" : stall.access->pattern; }
  std::int64_t stride() const {
    return stall.access == nullptr ? 0 : std::abs(stall.access->stride.value_or(0));
  }
  // What a what-if would tell.
  std::string Trial(const std::string& verb, const std::string& rest = "") const {
    const std::string& name = ShortName(bucket);
    const bool is_word = name.find_first_of(" ()<>,;") == std::string::npos;
    return facts.Command("simulate --what-if " +
                         ShellQuoted(verb + (is_word ? " " + name : " \"" + name + "\"") + rest));
  }
};

// Each says whether it explains the stall, and then fills in the advice.
using Explanation = bool (*)(const StallCase&, Advice&);

bool ByContention(const StallCase& own, Advice& advice) {
  if (!own.stall.is_contended) return false;
  advice.hypothesis = "synchronisation";
  advice.finding = "contended data";
  advice.action =
      "Threads fight over it: keep a copy for each thread, and combine them at the end.";
  advice.view = "sharing";
  return true;
}

bool ByColdFields(const StallCase& own, Advice& advice) {
  const std::optional<FieldCost>& cost = own.stall.field;
  if (!cost || cost->line_use.value_or(1) > 0.5 || cost->field->type.empty() ||
      own.stride() != cost->field->element_bytes) {
    return false;
  }
  advice.finding = "hot field in a large struct";
  advice.evidence += fmt::format(
      " The access is strided by {} bytes, to the member {} of each element, and the loop uses {} "
      "of each cache line.",
      FormatCount(own.stride()), Brief(cost->field->name), FormatPercent(*cost->line_use));
  advice.action =
      fmt::format("Split the struct {}: keep what this loop uses in an array of its own.",
                  Brief(cost->field->type));
  advice.command = own.Trial("split");
  advice.view = "fields";
  return true;
}

bool BySmallBlocks(const StallCase& own, Advice& advice) {
  constexpr std::int64_t kManyBlocks = 10'000;
  constexpr std::int64_t kSmallBlockBytes = 1024;
  const std::int64_t blocks = own.bucket.blocks.value_or(0);
  const std::int64_t bytes = own.bucket.bytes.value_or(0);
  if (blocks < kManyBlocks || bytes / blocks > kSmallBlockBytes) return false;
  advice.finding = "scattered small blocks";
  advice.evidence += fmt::format(
      " That is about {} blocks of {} bytes reached {}.",
      blocks < 1'000'000 ? FormatCount((blocks + 500) / 1000 * 1000)
                         : fmt::format("{:.1f} million", static_cast<double>(blocks) / 1e6),
      (bytes + blocks / 2) / blocks,
      own.pattern() == "pointer-chasing" ? "by pointer-chasing" : "through pointers");
  advice.action = "Allocate them together, as one array, in the order of use.";
  return true;
}

bool ByStride(const StallCase& own, Advice& advice) {
  constexpr std::int64_t kLineBytes = 64;
  if (own.pattern() != "strided" || own.stride() == 0) return false;
  const profile::Catalog& catalog = own.facts.catalog();
  const Id outer = catalog.loop_rows.loops[own.stall.access->loop].parent;
  advice.finding = "strided access";
  advice.evidence += fmt::format(" The access is strided by {} bytes.", FormatCount(own.stride()));
  if (outer != kNoId && own.stride() >= kLineBytes) {
    advice.action = fmt::format(
        "Interchange this loop and the {} around it, so that the inner one goes through neighbours "
        "in memory. If another access would then be strided, tile them, or transpose the array.",
        LoopPlace(catalog, outer));
    advice.command = own.Trial("transpose");
  } else {
    advice.action =
        "Change the layout or the order of the loops, so that this one goes through neighbours in "
        "memory.";
  }
  return true;
}

bool ByScatter(const StallCase& own, Advice& advice) {
  if (own.pattern() == "indirect") {
    advice.finding = "indirect access";
    advice.evidence += " The access is indirect.";
    advice.action =
        "Sort or renumber the indices, so that turns close in time use neighbours in memory, or "
        "prefetch some turns ahead.";
  } else if (own.pattern() == "pointer-chasing") {
    advice.finding = "pointer chasing";
    advice.evidence += " The access is pointer-chasing, so each miss waits for the one before.";
    advice.action = "Store the nodes in the order of use, or walk several chains at once.";
  }
  return !advice.action.empty();
}

// With no fault to point at, the structure must cost more to be worth a word.
bool BySize(const StallCase& own, Advice& advice) {
  if (own.stall.share < 2 * kNotableShare) return false;
  advice.is_hint = true;
  if (own.pattern() == "unit-stride") {
    advice.finding = "streaming from memory";
    advice.evidence += " The access is unit-stride already.";
    advice.action =
        "Fuse or block the loops that use it, so that it is used again while in cache, or give it "
        "a "
        "smaller type.";
  } else {
    advice.finding = "cache misses";
    advice.action = "Use it there in the order in which it lies in memory, or make it smaller.";
    advice.command = own.facts.Command("simulate");
  }
  return true;
}

// The part of a structure's cost that is the TLB's, if loads were sampled or simulated.
std::optional<double> TlbPart(const Selection& selection, const DataCost& cost) {
  if (cost.tally.tlb_weight > 0) {
    return static_cast<double>(cost.tally.tlb_miss_weight) /
           static_cast<double>(cost.tally.tlb_weight);
  }
  const std::optional<std::int64_t> tlb = SimulatedCount(selection, "tlb_misses", cost.bucket);
  const std::optional<std::int64_t> first = SimulatedCount(selection, "l1_misses", cost.bucket);
  if (!tlb || first.value_or(0) == 0) return std::nullopt;
  return std::min(static_cast<double>(*tlb) / static_cast<double>(*first), 1.0);
}

void AddTlb(const StallCase& own, const DataCost& cost, const Advice& stall, Findings& findings) {
  constexpr double kManyMisses = 0.5;
  const std::optional<double> part = TlbPart(own.facts.selection, cost);
  if (part.value_or(0) < kManyMisses) return;
  Advice& advice = findings.emplace_back(stall);
  advice.hypothesis = "TLB";
  advice.finding = "TLB misses";
  advice.is_hint = false;
  advice.share *= *part;
  advice.evidence = fmt::format("{} of the {} of {} also miss the TLB.", FormatPercent(*part),
                                cost.tally.tlb_weight > 0 ? "sampled loads" : "simulated L1 misses",
                                DataName(own.bucket));
  advice.action =
      "Put it on huge pages: call madvise with MADV_HUGEPAGE, or for the heap set "
      "GLIBC_TUNABLES=glibc.malloc.hugetlb=1.";
  advice.command.clear();
}

}  // namespace

void FindStalls(const Facts& facts, Findings& findings) {
  constexpr std::size_t kMostStructures = 3;
  constexpr std::array<Explanation, 6> kExplanations = {ByContention, ByColdFields, BySmallBlocks,
                                                        ByStride,     ByScatter,    BySize};
  const Selection selection = facts.selection.ForData().Without(facts.is_waiting);
  const bool has_latency = selection.sum().latency > 0;
  if (!has_latency && !facts.HasTime()) return;
  const std::vector<DataCost> costs = DataCosts(selection);
  std::size_t structures = 0;
  for (const DataCost& cost : costs) {
    const profile::Bucket& bucket = facts.catalog().buckets[cost.bucket];
    // The stack, and a mixture of many sites, are no one structure that could be changed.
    if (cost.bucket < profile::kFixedBucketCount || bucket.name.starts_with("small blocks of "))
      continue;
    if (cost.share - cost.error < kNotableShare || selection.sum().samples < kFewSamples ||
        ++structures > kMostStructures) {
      break;
    }
    const Stall stall = StallOn(selection, cost);
    Advice advice{
        .hypothesis = "memory",
        .place = stall.place,
        .share = stall.share * facts.cpu_share,
        .evidence = fmt::format(
            "{} of the {} is spent waiting for {}, most of all in {}.", FormatPercent(stall.share),
            has_latency ? "load latency" : "CPU time", DataName(bucket), stall.place.text),
        .view = stall.access != nullptr ? "loops" : "data",
        .bucket = cost.bucket};
    if (!has_latency) {
      advice.part_of = [bucket_id = cost.bucket](const profile::Sample& sample) {
        return sample.bucket == bucket_id ? static_cast<double>(sample.stall) / profile::kFullStall
                                          : 0;
      };
    }
    const StallCase own{facts, stall, bucket};
    const auto explains = [&](Explanation explanation) { return explanation(own, advice); };
    if (!std::ranges::any_of(kExplanations, explains)) continue;
    const bool roams =
        own.pattern() != "unit-stride" && (own.stride() == 0 || own.stride() >= kPageBytes);
    if (advice.command.empty() && roams && bucket.bytes >= kPastTlbBytes &&
        !TlbPart(selection, cost)) {
      advice.command = facts.Command("simulate");
    }
    findings.push_back(advice);
    AddTlb(own, cost, advice, findings);
  }
}

void FindFalseSharing(const Facts& facts, Findings& findings) {
  constexpr double kLeastShare = 0.01;  // The fix is small, and the cost grows with the threads.
  const Selection selection = facts.selection.ForData().Without(facts.is_waiting);
  const std::optional<FalseSharingFinding> sharing = CostliestFalseSharing(selection);
  if (!sharing || sharing->share - sharing->share_error < kLeastShare) return;
  const double share = sharing->share * facts.cpu_share;
  std::erase_if(findings, [&](const Advice& other) {
    return other.bucket == sharing->bucket && other.share <= 2 * share;
  });
  const CodePlace place = PlaceOfPath(facts.catalog(), sharing->path);
  findings.push_back(
      {"synchronisation", "false sharing", place, share,
       fmt::format(
           "{} of {} goes to false sharing: {} threads use different bytes of one cache line "
           "of {}, most of all in {}.",
           FormatPercent(sharing->share),
           selection.sum().latency > 0     ? "the load latency"
           : selection.event().counts_time ? "the CPU time"
                                           : selection.event().name,
           sharing->threads, DataName(facts.catalog().buckets[sharing->bucket]), place.text),
       "Pad each thread's part to 64 bytes, or work on a local copy.", "sharing", sharing->bucket});
}

}  // namespace stallprof::analysis
