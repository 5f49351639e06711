#include "report/remedies.h"

#include <fmt/format.h>

#include <cstdlib>

#include "report/parallel_screen.h"
#include "report/units.h"

namespace stallprof::report {
namespace {

constexpr std::size_t kLongestName = 120;

std::string Shown(const std::string& name) { return Shorten(Printable(name), kLongestName); }

std::string NameOf(const profile::Bucket& bucket) {
  if (bucket.variable.empty() || bucket.variable == bucket.name) return Shown(bucket.name);
  return fmt::format("{} ({})", Shown(bucket.variable), Shown(bucket.name));
}

// Empty unless it is many small blocks.
std::string RemedyForBlocks(const profile::Bucket& bucket, const profile::Access* access) {
  constexpr std::int64_t kManyBlocks = 10'000;
  constexpr std::int64_t kSmallBlockBytes = 1024;
  const std::int64_t blocks = bucket.blocks.value_or(0);
  if (blocks < kManyBlocks || bucket.bytes.value_or(0) / blocks > kSmallBlockBytes) return {};
  const bool is_chased = access != nullptr && access->pattern == "pointer-chasing";
  const std::string rough = blocks < 1'000'000
                                ? FormatCount((blocks + 500) / 1000 * 1000)
                                : fmt::format("{:.1f} million", static_cast<double>(blocks) / 1e6);
  return fmt::format(
      "That is about {} blocks of {} bytes reached {}: allocate them as one array, "
      "in the order of use.",
      rough, (bucket.bytes.value_or(0) + blocks / 2) / blocks,
      is_chased ? "by pointer-chasing" : "through pointers");
}

std::string RemedyForPattern(const profile::Access* access) {
  const std::string pattern = access == nullptr ? "" : access->pattern;
  if (pattern == "strided" && access->stride) {
    return fmt::format(
        "The access is strided by {} bytes: change the order of the loops or the layout, so that "
        "the inner "
        "loop goes through neighbours in memory.",
        FormatCount(std::abs(*access->stride)));
  }
  if (pattern == "indirect") {
    return "The access is indirect: sort or renumber the indices, so that turns close in time use "
           "neighbours in memory, or prefetch some turns ahead.";
  }
  if (pattern == "pointer-chasing") {
    return "The access is pointer-chasing, so each miss waits for the one before: store the nodes "
           "in "
           "the order of use, or walk several chains at once.";
  }
  if (pattern == "unit-stride") {
    return "The access is unit-stride already: fuse or block the loops that use it, so that it is "
           "used again while in cache, or give it a smaller type.";
  }
  return "Visit it there in the order in which it lies in memory, or make it smaller.";
}

// Empty unless the loop goes from element to element of an array, and uses little of each.
std::string RemedyForField(const analysis::Finding& finding) {
  if (!finding.field || finding.field->line_use.value_or(1) > 0.5 || finding.access == nullptr) {
    return {};
  }
  const profile::Field& field = *finding.field->field;
  const std::int64_t stride = std::abs(finding.access->stride.value_or(0));
  if (field.type.empty() || stride != field.element_bytes) return {};
  return fmt::format(
      "The access is strided by {} bytes, to the member {} of each element, and the loop uses {} "
      "of each cache line: keep what it uses in an array of its own.",
      FormatCount(stride), Shown(field.name), FormatPercent(*finding.field->line_use));
}

std::string WhatToDo(const profile::Bucket& bucket, const analysis::Finding& finding) {
  if (finding.bucket == profile::kAllocator) {
    return "Allocate and free less often, for instance by reusing blocks.";
  }
  if (finding.is_contended) {
    return "Threads fight over it: update it less often, or keep a copy for each thread.";
  }
  std::string remedy = RemedyForField(finding);
  if (remedy.empty()) remedy = RemedyForBlocks(bucket, finding.access);
  return remedy.empty() ? RemedyForPattern(finding.access) : remedy;
}

const char* ViewOn(const analysis::Finding& finding) {
  if (finding.is_contended) return "sharing";
  if (!RemedyForField(finding).empty()) return "fields";
  return finding.access != nullptr ? "loops" : "data";
}

Remedy ForStall(const profile::Catalog& catalog, const analysis::Finding& finding) {
  const profile::Bucket& bucket = catalog.buckets[finding.bucket];
  const std::string share = FormatPercent(finding.share);
  if (!finding.event->counts_time && !finding.is_of_latency) {
    return {fmt::format("{} of {} fall on {}, most of all in {}.", share,
                        Printable(finding.event->name), NameOf(bucket), Shown(finding.code)),
            "data"};
  }
  return {fmt::format(
              "{} of the {} is spent waiting for {}, most of all in {}. {}", share,
              finding.is_of_latency ? "load latency" : "time",
              finding.bucket == profile::kAllocator ? "the allocator's own data" : NameOf(bucket),
              Shown(finding.code), WhatToDo(bucket, finding)),
          ViewOn(finding)};
}

Remedy ForFalseSharing(const analysis::Selection& selection,
                       const analysis::FalseSharingFinding& sharing) {
  const std::string whole = selection.sum().latency > 0     ? "the load latency"
                            : selection.event().counts_time ? "the time"
                                                            : Printable(selection.event().name);
  return {fmt::format("{} of {} goes to false sharing: {} threads use different bytes of one cache "
                      "line of {}, most of all in {}. Put each thread's data 64 bytes apart, or "
                      "work on a local copy.",
                      FormatPercent(sharing.share), whole, sharing.threads,
                      NameOf(selection.catalog().buckets[sharing.bucket]),
                      Shown(selection.profile().FunctionOf(sharing.path).name)),
          "sharing"};
}

Remedy ForLeak(const profile::Catalog& catalog, const analysis::LeakFinding& leak) {
  return {fmt::format("{} grows by about {} a second, and about {} of it was never freed. If that "
                      "is a leak, free those blocks.",
                      NameOf(catalog.buckets[leak.bucket]), FormatBytes(leak.bytes_per_second),
                      FormatBytes(leak.leaked_bytes.value)),
          "heap"};
}

Remedy ForIo(const analysis::IoFinding& io) {
  constexpr std::int64_t kManyCalls = 1000;
  constexpr std::int64_t kSmallCallBytes = 4096;
  const bool is_piecemeal = io.calls >= kManyCalls && io.bytes / io.calls < kSmallCallBytes;
  return {
      fmt::format("{} of the time goes to files, most of all to {}: {} for {} in {} calls, from "
                  "{}. {}",
                  FormatPercent(io.share), Shown(io.path), FormatSeconds(io.seconds),
                  FormatBytes(static_cast<double>(io.bytes)), FormatCount(io.calls),
                  Shown(io.site.substr(0, io.site.find(" < "))),
                  is_piecemeal ? "Buffer them into fewer and larger calls."
                               : "Move less, sync less often, or use a faster file system."),
      "io"};
}

}  // namespace

std::vector<Remedy> Remedies(const analysis::Selection& selection,
                             const analysis::FirstScreen& screen) {
  std::vector<Remedy> remedies;
  if (screen.finding) remedies.push_back(ForStall(selection.catalog(), *screen.finding));
  if (screen.false_sharing) {
    const bool costs_less = screen.finding && screen.false_sharing->share < screen.finding->share;
    remedies.insert(costs_less ? remedies.end() : remedies.begin(),
                    ForFalseSharing(selection.ForData(), *screen.false_sharing));
  }
  if (screen.io) {
    const bool costs_less = screen.finding && screen.io->share < screen.finding->share;
    remedies.insert(costs_less ? remedies.end() : remedies.begin(), ForIo(*screen.io));
  }
  if (const std::optional<Remedy> remedy =
          screen.parallel ? ParallelRemedy(selection.catalog(), *screen.parallel) : std::nullopt) {
    const bool costs_less =
        screen.finding && 1 - screen.parallel->efficiency < screen.finding->share / 2;
    remedies.insert(costs_less ? remedies.end() : remedies.begin(), *remedy);
  }
  if (screen.leak) remedies.push_back(ForLeak(selection.catalog(), *screen.leak));
  return remedies;
}

}  // namespace stallprof::report
