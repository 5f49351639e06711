#include "analysis/advice/refinement.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "analysis/counts.h"

namespace stallprof::analysis {
namespace {

using profile::Id;

constexpr std::int64_t kSamplesInSlice = 20;

// Weights by slice of time, and by rank or thread.
struct Spread {
  std::vector<double> slices;
  std::map<std::int64_t, double> workers;
};

// One that has most of it, and well over its share of all the work.
std::optional<std::int64_t> MainWorker(const Spread& own, const Spread& all) {
  const auto sum = [](const Spread& spread) {
    return std::reduce(spread.slices.begin(), spread.slices.end());
  };
  for (const auto& [worker, weight] : own.workers) {
    const double part = weight / sum(own);
    if (part >= 0.75 && part >= 1.25 * all.workers.at(worker) / sum(all)) return worker;
  }
  return std::nullopt;
}

// The runs of slices in which it has at least a third of its usual height; none if that is most.
std::vector<std::pair<std::size_t, std::size_t>> PhasesOf(const Spread& own, const Spread& all) {
  double weight = 0;
  double height = 0;
  for (std::size_t i = 0; i < own.slices.size(); ++i) {
    weight += own.slices[i];
    if (all.slices[i] > 0) height += own.slices[i] * own.slices[i] / all.slices[i];
  }
  std::vector<std::pair<std::size_t, std::size_t>> phases;
  // In slices. A gap that would have had fewer than a dozen of its samples may be chance.
  const double shortest_gap = 12 / (kSamplesInSlice * height / weight);
  double held = 0;
  double in_phases = 0;
  double sampled = 0;
  for (std::size_t i = 0; i < own.slices.size(); ++i) {
    sampled += all.slices[i] > 0 ? 1 : 0;
    if (own.slices[i] == 0 || 3 * own.slices[i] / all.slices[i] < height / weight) continue;
    if (phases.empty() || static_cast<double>(i - phases.back().second) >= shortest_gap) {
      phases.emplace_back(i, i);
    }
    held += static_cast<double>(i + 1 - phases.back().second);
    phases.back().second = i + 1;
    in_phases += own.slices[i];
  }
  // Chance alone leaves gaps, but then much of the weight lies in them.
  if (held > 0.75 * sampled || in_phases < 0.9 * weight) phases.clear();
  return phases;
}

std::string PhasesText(const std::vector<std::pair<double, double>>& phases, double slice) {
  constexpr std::size_t kMostPhases = 4;
  std::vector<std::string> texts;
  for (const auto& [from, until] : std::span(phases).first(std::min(phases.size(), kMostPhases))) {
    texts.push_back(fmt::format("{1:.{0}f} to {2:.{0}f} s",
                                slice < 0.1 ? 2
                                : slice < 5 ? 1
                                            : 0,
                                from, until));
  }
  if (phases.size() > kMostPhases)
    texts.push_back(fmt::format("{} more times", phases.size() - kMostPhases));
  return fmt::format("{}", fmt::join(texts, ", "));
}

}  // namespace

std::pair<std::int64_t, std::int64_t> SpanOf(const Selection& selection) {
  const std::int64_t from_ns = std::max<std::int64_t>(selection.window().from_ns, 0);
  return {from_ns, std::max(std::min(selection.window().until_ns, selection.catalog().run.wall_ns),
                            from_ns + 1)};
}

void Refine(const Selection& selection, std::vector<Advice>& findings) {
  if (std::ranges::none_of(findings,
                           [](const Advice& advice) { return advice.part_of != nullptr; }))
    return;
  const profile::Catalog& catalog = selection.catalog();
  const bool has_ranks = catalog.run.ranks > 1;
  const auto [from_ns, until_ns] = SpanOf(selection);
  const std::int64_t slices =
      std::clamp<std::int64_t>(selection.sum().samples / kSamplesInSlice, 1, 64);
  const double start = Seconds(from_ns);
  const double slice = Seconds(until_ns - from_ns) / static_cast<double>(slices);
  Spread all{std::vector<double>(slices)};
  std::vector<Spread> spreads(findings.size(), all);
  selection.ForEachSample([&](Id id, const profile::Sample& sample) {
    const profile::Thread& thread = catalog.threads[id];
    const std::int64_t worker =
        has_ranks ? catalog.processes[thread.process].rank.value_or(0) : thread.tid;
    const auto index = static_cast<std::size_t>(std::clamp(
        (Seconds(sample.time_ns) - start) / slice, 0.0, static_cast<double>(slices - 1)));
    const auto add = [&](Spread& spread, double part) {
      if (part == 0) return;
      spread.slices[index] += part * static_cast<double>(sample.weight);
      spread.workers[worker] += part * static_cast<double>(sample.weight);
    };
    add(all, 1);
    for (std::size_t i = 0; i < findings.size(); ++i) {
      if (findings[i].part_of) add(spreads[i], findings[i].part_of(sample));
    }
  });
  for (std::size_t i = 0; i < findings.size(); ++i) {
    if (const std::optional<std::int64_t> worker = MainWorker(spreads[i], all)) {
      findings[i].who = fmt::format("{} {}", has_ranks ? "rank" : "thread", *worker);
    }
    std::vector<std::pair<double, double>> phases;
    for (const auto& [first, end] : PhasesOf(spreads[i], all)) {
      phases.emplace_back(start + slice * static_cast<double>(first),
                          start + slice * static_cast<double>(end));
    }
    if (phases.empty()) continue;
    findings[i].when = PhasesText(phases, slice);
    findings[i].span = {phases.front().first, phases.back().second};
  }
}

}  // namespace stallprof::analysis
