#include "analysis/heap_figures.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

namespace stallprof::analysis {
namespace {

using profile::Curve;
using profile::HeapSite;
using profile::Id;
using profile::kCurveSlices;
using profile::kNoId;
using profile::WholeHeap;

constexpr double kMegabyte = 1e6;

void AddTotals(const profile::HeapUse& use, SiteFigures& figures) {
  figures.tracked += use.tracked;
  figures.allocations += use.allocations;
  figures.bytes += use.bytes;
  figures.leaked += use.leaked;
}

// A program that builds its result and exits grows as one that leaks does. But it goes back to its
// old blocks. Where too few are tracked to show that, it waits for that memory, or it frees little
// of anything and spends its time on getting more.
bool IsWorkedOn(const Selection& selection, const SiteFigures& whole, const SiteFigures& site) {
  std::int64_t late_samples = 0;
  for (const HeapSite* row : site.rows) late_samples += row->late_samples;
  if (late_samples >= 2) return true;
  if (2 * static_cast<double>(site.tracked) >= site.allocations.value) return false;
  double waiting = 0;
  double building = 0;
  for (const profile::Total& total : selection.totals()) {
    if (total.bucket == site.bucket) waiting += total.tally.stall_weight;
    if (total.bucket == site.bucket || total.bucket == profile::kKernel ||
        total.bucket == profile::kAllocator) {
      building += static_cast<double>(total.tally.weight);
    }
  }
  const bool frees_most = whole.bytes.value >= 3 * whole.leaked.value;
  return frees_most ? selection.Share(waiting) >= 0.15
                    : selection.Share(waiting) >= 0.02 || selection.Share(building) >= 0.1;
}

}  // namespace

HeapFigures::HeapFigures(const Selection& selection)
    : selection_(selection),
      rows_(selection.catalog().usage_rows),
      is_chosen_(rows_.heaps.size()),
      is_highest_(rows_.heaps.size()) {
  AddHeaps();
  if (whole_) AddSites();
}

std::int64_t HeapFigures::RankOf(const WholeHeap& heap) const {
  return selection_.catalog().processes[heap.process].rank.value_or(0);
}

void HeapFigures::AddHeaps() {
  const profile::Catalog& catalog = selection_.catalog();
  std::vector<bool> has_chosen(catalog.processes.size());
  std::vector<bool> has_other(catalog.processes.size());
  for (Id thread = 0; thread < catalog.threads.size(); ++thread) {
    (selection_.threads()[thread] ? has_chosen : has_other)[catalog.threads[thread].process] = true;
  }
  struct Highest {
    Id heap = kNoId;
    double mapped_bytes = 0;
  };
  std::map<std::int64_t, Highest> by_rank;
  span_ = {std::numeric_limits<double>::max(), 0};
  for (Id id = 0; id < rows_.heaps.size(); ++id) {
    const WholeHeap& heap = rows_.heaps[id];
    if (!has_chosen[heap.process]) continue;
    is_chosen_[id] = true;
    splits_process_ |= has_other[heap.process];
    lacks_records_ |= heap.lost_records != 0 || heap.cut_short;
    unseen_bytes_ = std::max(unseen_bytes_, heap.unseen_bytes);
    span_ = {std::min(span_.first, static_cast<double>(heap.start_ns)),
             std::max(span_.second, static_cast<double>(heap.end_ns))};
    AddTotals(heap.use, whole_ ? *whole_ : whole_.emplace());
    Highest& highest = by_rank[RankOf(heap)];
    rank_has_several_ |= highest.heap != kNoId;
    if (highest.heap == kNoId || heap.use.peak.value > rows_.heaps[highest.heap].use.peak.value) {
      highest.heap = id;
    }
    highest.mapped_bytes = std::max(highest.mapped_bytes, heap.mapped_bytes);
  }
  for (const auto& [rank, highest] : by_rank) {
    is_highest_[highest.heap] = true;
    whole_->peak += rows_.heaps[highest.heap].use.peak;
    mapped_bytes_ += highest.mapped_bytes;
  }
  span_ = {std::max(span_.first, static_cast<double>(selection_.window().from_ns)),
           std::min(span_.second, static_cast<double>(selection_.window().until_ns))};
}

void HeapFigures::AddSites() {
  const bool is_named = selection_.has_data_filter() || !selection_.functions().empty();
  std::map<std::pair<Id, bool>, SiteFigures> by_site;
  for (const HeapSite& row : rows_.heap_sites) {
    const bool passes = row.bucket == kNoId || row.path == kNoId
                            ? !is_named
                            : selection_.Passes(row.path, row.bucket);
    if (is_chosen_[row.heap] && passes) by_site[{row.bucket, row.is_mapping}].rows.push_back(&row);
  }
  for (auto& [key, site] : by_site) {
    std::tie(site.bucket, site.is_mapping) = key;
    std::map<std::int64_t, Estimate> peaks;
    for (const HeapSite* row : site.rows) {
      AddTotals(row->use, site);
      if (row->grows) site.growing += row->use.leaked;
      if (is_highest_[row->heap]) site.at_peak += row->at_peak;
      Estimate& peak = peaks[RankOf(rows_.heaps[row->heap])];
      if (row->use.peak.value > peak.value) peak = row->use.peak;
    }
    for (const auto& [rank, peak] : peaks) site.peak += peak;
    sites_.push_back(std::move(site));
  }
  // Every program leaves a stream's buffer behind, which must not come before its largest array.
  const double noticeable = std::clamp(whole_->peak.value / 400, 1.0, kMegabyte);
  std::ranges::stable_sort(sites_, std::greater(), [noticeable](const SiteFigures& site) {
    if (site.bucket == kNoId) return std::pair(0, site.leaked.value);
    if (site.leaked.value < (site.Grows() ? noticeable / 4 : noticeable)) {
      return std::pair(1, site.peak.value);
    }
    return std::pair(site.Grows() ? 3 : 2, site.leaked.value);
  });
}

bool HeapFigures::AddCurve(const WholeHeap& heap, const std::string& text, Curve& sum) const {
  const std::optional<Curve> own = profile::DecodeCurve(text);
  const double width = (span_.second - span_.first) / kCurveSlices;
  if (!own || width <= 0) return own.has_value();
  const auto start = static_cast<double>(heap.start_ns);
  const double own_width = (static_cast<double>(heap.end_ns) - start) / kCurveSlices;
  for (std::size_t i = 0; i < kCurveSlices; ++i) {
    const double from = span_.first + width * static_cast<double>(i);
    Estimate mean;  // Neighbouring slices hold the same blocks, so their errors add up.
    for (std::size_t j = 0; j < kCurveSlices; ++j) {
      const double own_from = start + own_width * static_cast<double>(j);
      const double overlap =
          std::min(from + width, own_from + own_width) - std::max(from, own_from);
      if (overlap <= 0) continue;
      mean.value += (*own)[j].value * overlap / width;
      mean.error += (*own)[j].error * overlap / width;
    }
    sum[i] += mean;
  }
  return true;
}

std::optional<Curve> HeapFigures::CurveOf(const SiteFigures& site) const {
  Curve sum;
  bool has_any = false;
  for (const HeapSite* row : site.rows) {
    has_any |= AddCurve(rows_.heaps[row->heap], row->use.live, sum);
  }
  return has_any ? std::optional(sum) : std::nullopt;
}

Curve HeapFigures::WholeCurve() const {
  Curve sum;
  for (Id id = 0; id < rows_.heaps.size(); ++id) {
    if (is_chosen_[id]) AddCurve(rows_.heaps[id], rows_.heaps[id].use.live, sum);
  }
  return sum;
}

std::string HeapFigures::NameOf(const SiteFigures& site) const {
  if (site.bucket != kNoId) return selection_.catalog().buckets[site.bucket].name;
  return site.is_mapping ? "<other mappings>" : "<other sites>";
}

std::vector<std::string> HeapFigures::Notes() const {
  if (selection_.catalog().run.imported) {
    return {"perf.data holds no allocations. Record the program with `stallprof run`."};
  }
  if (!whole_) {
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
  if (rank_has_several_) {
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
  return figures.whole() ? std::optional(figures.whole()->peak) : std::nullopt;
}

std::optional<LeakFinding> FindLikelyLeak(const Selection& selection) {
  constexpr double kLeastPartOfPeak = 0.05;
  constexpr double kLeastBlocks = 16;
  constexpr double kLeastNs = 5e7;  // A shorter program does little else than set itself up.
  const HeapFigures figures(selection);
  if (figures.sites().empty() || figures.lacks_records()) return std::nullopt;
  const SiteFigures& site = figures.sites().front();
  double bytes_per_second = 0;
  for (const HeapSite* row : site.rows) {
    const WholeHeap& heap = selection.catalog().usage_rows.heaps[row->heap];
    const double life_ns = static_cast<double>(heap.end_ns) - static_cast<double>(heap.start_ns);
    if (row->grows && life_ns >= kLeastNs)
      bytes_per_second += 1e9 * row->use.leaked.value / life_ns;
  }
  // Data that is built up comes from many sites, and a leak from few.
  double all_growth = 0;
  for (const SiteFigures& other : figures.sites()) all_growth += other.growing.value;
  const double least =
      std::max({kMegabyte, kLeastPartOfPeak * figures.whole()->peak.value, all_growth / 3});
  if (site.bucket == kNoId || !site.Grows() || bytes_per_second == 0 ||
      site.growing.value < std::max(least, site.growing.error) ||
      site.allocations.value < kLeastBlocks || IsWorkedOn(selection, *figures.whole(), site)) {
    return std::nullopt;
  }
  return LeakFinding{site.bucket, site.leaked, bytes_per_second};
}

Cell WholeNumber(double number) {
  return std::abs(number) < 9e18 ? Cell(std::int64_t{std::llround(number)}) : Cell();
}

}  // namespace stallprof::analysis
