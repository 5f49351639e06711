#include "analysis/heap_figures.h"

#include <algorithm>
#include <cmath>

namespace stallprof::analysis {
namespace {

using profile::HeapSite;
using profile::Id;
using profile::kNoId;
using profile::WholeHeap;

constexpr double kMegabyte = 1e6;

// A program that builds its result and exits grows as one that leaks does. But it goes back to its
// old blocks. Where too few are tracked to show that, it waits for that memory, or it frees little
// of anything and spends its time on getting more.
bool IsWorkedOn(const Selection& selection, const SiteFigures& whole, const SiteFigures& site) {
  if (site.late_samples >= 2) return true;
  if (2 * static_cast<double>(site.use.tracked) >= site.use.allocations.value) return false;
  double waiting = 0;
  double building = 0;
  for (const profile::Total& total : selection.totals()) {
    if (total.bucket == site.bucket) waiting += total.tally.stall_weight;
    if (total.bucket == site.bucket || total.bucket == profile::kKernel ||
        total.bucket == profile::kAllocator) {
      building += static_cast<double>(total.tally.weight);
    }
  }
  const bool frees_most = whole.use.bytes.value >= 3 * whole.use.leaked.value;
  return frees_most ? selection.Share(waiting) >= 0.15
                    : selection.Share(waiting) >= 0.02 || selection.Share(building) >= 0.1;
}

}  // namespace

HeapFigures::HeapFigures(const Selection& selection)
    : selection_(selection),
      sums_(selection.catalog(), ChooseHeaps(), selection.window().from_ns,
            selection.window().until_ns) {
  if (whole()) AddSites();
}

std::vector<bool> HeapFigures::ChooseHeaps() {
  const profile::Catalog& catalog = selection_.catalog();
  std::vector<bool> has_chosen(catalog.processes.size());
  std::vector<bool> has_other(catalog.processes.size());
  for (Id thread = 0; thread < catalog.threads.size(); ++thread) {
    (selection_.threads()[thread] ? has_chosen : has_other)[catalog.threads[thread].process] = true;
  }
  std::vector<bool> is_chosen;
  for (const WholeHeap& heap : catalog.usage_rows.heaps) {
    is_chosen.push_back(has_chosen[heap.process]);
    has_all_heaps_ &= is_chosen.back();
    if (!is_chosen.back()) continue;
    last_heap_ = static_cast<Id>(is_chosen.size() - 1);
    first_heap_ = std::min(first_heap_, last_heap_);
    splits_process_ |= has_other[heap.process];
    lacks_records_ |= heap.lost_records != 0 || heap.cut_short;
    unseen_bytes_ = std::max(unseen_bytes_, heap.unseen_bytes);
  }
  return is_chosen;
}

void HeapFigures::AddSites() {
  if (has_all_heaps_ && !selection_.has_time_filter() && selection_.profile().has_roll_ups()) {
    sites_ = selection_.catalog().usage_rows.heap_totals;
  } else {
    selection_.ForEachHeapSite(first_heap_, last_heap_,
                               [this](const HeapSite& row) { sums_.Add(row); });
    sites_ = sums_.Sites();
  }
  const bool is_named = selection_.has_data_filter() || !selection_.functions().empty();
  std::erase_if(sites_, [&](const SiteFigures& site) {
    return site.bucket == kNoId || site.path == kNoId ? is_named
                                                      : !selection_.Passes(site.path, site.bucket);
  });
  // Every program leaves a stream's buffer behind, which must not come before its largest array.
  const double noticeable = std::clamp(whole()->use.peak.value / 400, 1.0, kMegabyte);
  std::ranges::stable_sort(sites_, std::greater(), [noticeable](const SiteFigures& site) {
    if (site.bucket == kNoId) return std::pair(0, site.use.leaked.value);
    if (site.use.leaked.value < (site.Grows() ? noticeable / 4 : noticeable)) {
      return std::pair(1, site.use.peak.value);
    }
    return std::pair(site.Grows() ? 3 : 2, site.use.leaked.value);
  });
}

std::string HeapFigures::NameOf(const SiteFigures& site) const {
  if (site.bucket != kNoId) return selection_.catalog().buckets[site.bucket].name;
  return site.is_mapping ? "<other mappings>" : "<other sites>";
}

std::vector<std::string> HeapFigures::Notes() const {
  if (selection_.catalog().run.imported) {
    return {"perf.data holds no allocations. Record the program with `stallprof run`."};
  }
  if (!whole()) {
    return {
        "This profile has no heap figures: the run had --no-heap, was sampled from outside or "
        "sampled no process, or an older stallprof built the file. Use `stallprof run` on a "
        "dynamically linked program without --no-heap, or name the run's directory and remove its "
        "profile.db."};
  }
  std::vector<std::string> notes;
  if (lacks_records_) {
    notes.emplace_back(
        "Some allocations or frees were not recorded, so a freed block can look leaked and a total "
        "can be too low.");
  }
  if (selection_.catalog().run.live) {
    notes.emplace_back("Leaked bytes are those that the running program has not freed so far.");
  }
  if (sums_.rank_has_several()) {
    notes.emplace_back(
        "A peak is the most that one process held, added up over ranks. Other figures add up all "
        "processes, without what they inherited.");
  }
  if (splits_process_) {
    notes.emplace_back("Threads share a heap, so --thread chooses their whole processes.");
  }
  if (!selection_.regions().empty()) notes.emplace_back("--region does not apply to the heap.");
  return notes;
}

std::optional<Estimate> PeakHeapBytes(const Selection& selection) {
  const HeapFigures figures(selection);
  return figures.whole() ? std::optional(figures.whole()->use.peak) : std::nullopt;
}

std::optional<LeakFinding> FindLikelyLeak(const Selection& selection) {
  constexpr double kLeastPartOfPeak = 0.05;
  constexpr double kLeastBlocks = 16;
  const HeapFigures figures(selection);
  if (figures.sites().empty() || figures.lacks_records()) return std::nullopt;
  const SiteFigures& site = figures.sites().front();
  // Data that is built up comes from many sites, and a leak from few.
  double all_growth = 0;
  for (const SiteFigures& other : figures.sites()) all_growth += other.growing.value;
  const double least =
      std::max({kMegabyte, kLeastPartOfPeak * figures.whole()->use.peak.value, all_growth / 3});
  if (site.bucket == kNoId || !site.Grows() || site.bytes_per_second == 0 ||
      site.growing.value < std::max(least, site.growing.error) ||
      site.use.allocations.value < kLeastBlocks || IsWorkedOn(selection, *figures.whole(), site)) {
    return std::nullopt;
  }
  return LeakFinding{site.bucket, site.use.leaked, site.bytes_per_second};
}

Cell WholeNumber(double number) {
  return std::abs(number) < 9e18 ? Cell(std::int64_t{std::llround(number)}) : Cell();
}

}  // namespace stallprof::analysis
