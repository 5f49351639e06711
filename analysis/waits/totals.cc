#include "analysis/waits/totals.h"

#include <fmt/format.h>

#include "analysis/calls.h"

namespace stallprof::analysis {
namespace {

using profile::Id;
using profile::kNoId;

// docs/waits.md gives the rule that these make.
constexpr double kLeastShareOfLife = 0.01;
constexpr double kLeastNs = 2e6;
constexpr double kLatencyNs = 10e3;
constexpr double kJitterShare = 0.04;
constexpr std::int64_t kTimeSlicesNs = 15'000'000;
constexpr std::int64_t kEnoughToTellSides = 10;

struct Chain {
  std::vector<Id> paths;  // Outermost first.
  double weight;
};

// The chains that share the heaviest value of `key`, and their weight.
template <typename Key>
double KeepHeaviest(std::vector<Chain>& chains, Key key) {
  std::map<Id, double> weights;
  for (const Chain& chain : chains) weights[key(chain)] += chain.weight;
  const auto [best, weight] =
      *std::ranges::max_element(weights, {}, [](auto& w) { return w.second; });
  std::erase_if(chains, [&, best = best](const Chain& chain) { return key(chain) != best; });
  return weight;
}

// Follows the heaviest callee for as long as it holds a quarter of the samples. Returns the path
// and its share of them.
std::pair<Id, double> HotPath(const profile::Profile& profile,
                              const std::vector<std::pair<Id, double>>& samples) {
  std::vector<Chain> chains;
  double all = 0;
  for (const auto& [leaf, weight] : samples) {
    Chain& chain = chains.emplace_back(Chain{{}, weight});
    for (Id path = OwnPart(profile.catalog(), leaf); path != kNoId;
         path = profile.catalog().paths[path].parent) {
      chain.paths.push_back(path);
    }
    std::ranges::reverse(chain.paths);
    all += weight;
  }
  std::pair<Id, double> hot{kNoId, 1};
  for (std::size_t depth = 0; all > 0; ++depth) {
    const double weight = KeepHeaviest(chains, [&](const Chain& chain) {
      return depth < chain.paths.size() ? profile.LocationOf(chain.paths[depth]).function : kNoId;
    });
    if (depth >= chains[0].paths.size() || (depth != 0 && weight < all / 4)) break;
    std::vector<Chain> at_line = chains;
    KeepHeaviest(at_line, [depth](const Chain& chain) { return chain.paths[depth]; });
    hot = {at_line[0].paths[depth], weight / all};
  }
  return hot;
}

}  // namespace

void WaitTotals::Add(const Wait& wait, const Activities& cause) {
  const profile::Profile::Window& window = selection_.window();
  const std::int64_t from_ns = std::max(wait.from_shown_ns, window.from_ns);
  const std::int64_t until_ns = std::min(wait.until.shown_ns, window.until_ns);
  if (until_ns <= from_ns) return;
  const std::int64_t ns = until_ns - from_ns;
  if (ns < kTimeSlicesNs) short_ns_[{wait.waiter.thread, wait.cause.thread}] += ns;
  if (!window.threads[wait.waiter.thread] ||
      !selection_.PassesPath(lists_.sites[wait.waiter.site].path)) {
    return;
  }
  Sum& sum = sums_[{wait.pattern, wait.waiter, wait.cause}];
  ++sum.count;
  sum.ns += ns;
  const double part =
      static_cast<double>(ns) / static_cast<double>(wait.until.shown_ns - wait.from_shown_ns);
  for (const Activity& activity : cause) {
    sum.activities[{activity.party, activity.path}] += part * activity.ns;
  }
}

double WaitTotals::FloorNs(Id thread) const {
  const profile::Thread& about = selection_.catalog().threads[thread];
  const profile::Profile::Window& window = selection_.window();
  const double life_ns = static_cast<double>(about.end_ns) - static_cast<double>(about.start_ns);
  const double window_ns =
      static_cast<double>(window.until_ns) - std::max(static_cast<double>(window.from_ns), 0.0);
  return std::max(kLeastNs, kLeastShareOfLife * std::min(life_ns, window_ns));
}

// Jitter and scheduling make each of two threads wait for the other, and never for long.
double WaitTotals::NoiseNs(const Key& key, const Sum& sum) const {
  const auto& [pattern, waiter, cause] = key;
  const auto count = static_cast<double>(sum.count);
  const auto reverse = short_ns_.find({cause.thread, waiter.thread});
  const double mutual_ns =
      reverse == short_ns_.end() ? 0 : 2 * static_cast<double>(reverse->second);
  const double jitter_ns =
      std::min(mutual_ns, FloorNs(waiter.thread) * kJitterShare / kLeastShareOfLife);
  auto queued_ns =
      static_cast<double>(selection_.catalog().threads[cause.thread].queued_ns.value_or(0));
  if (sum.count >= kEnoughToTellSides) queued_ns = std::min(queued_ns, mutual_ns);
  const auto clock_of = [this](Id thread) {
    return clocks_.of_process[selection_.catalog().threads[thread].process].domain;
  };
  const bool is_one_clock = clock_of(waiter.thread) == clock_of(cause.thread);
  return count * (kLatencyNs + (is_one_clock ? 0 : static_cast<double>(clocks_.uncertainty_ns))) +
         std::min(std::max(jitter_ns, queued_ns), count * kTimeSlicesNs);
}

WaitTotal WaitTotals::Explain(const Key& key, const Sum& sum) const {
  WaitTotal total{std::get<0>(key), std::get<1>(key), std::get<2>(key), sum.count, sum.ns};
  double all_ns = 0;
  double most_ns = 0;
  for (const auto& [what, ns] : sum.activities) {
    if (what.second != kNoId) continue;
    all_ns += ns;
    if (ns > most_ns) std::tie(total.origin, most_ns) = std::pair(what.first, ns);
  }
  std::vector<std::pair<Id, double>> samples;
  for (const auto& [what, weight] : sum.activities) {
    if (what.first == total.origin && what.second != kNoId)
      samples.emplace_back(what.second, weight);
  }
  std::tie(total.path, total.share) = HotPath(selection_.profile(), samples);
  total.share *= all_ns > 0 ? most_ns / all_ns : 0;
  return total;
}

FoundWaits WaitTotals::Finish() const {
  FoundWaits found;
  std::int64_t left_out_ns = 0;
  for (auto entry = sums_.begin(); entry != sums_.end();) {
    const Pattern pattern = std::get<0>(entry->first);
    const Party waiter = std::get<1>(entry->first);
    const double floor_ns = FloorNs(waiter.thread);
    WaitTotal rest{pattern, waiter};
    double rest_noise_ns = 0;
    for (; entry != sums_.end() && std::get<0>(entry->first) == pattern &&
           std::get<1>(entry->first) == waiter;
         ++entry) {
      const auto& [key, sum] = *entry;
      const double noise_ns = NoiseNs(key, sum);
      if (static_cast<double>(sum.ns) > floor_ns + noise_ns) {
        found.totals.push_back(Explain(key, sum));
      } else {
        rest.count += sum.count;
        rest.ns += sum.ns;
        rest_noise_ns += noise_ns;
      }
    }
    if (static_cast<double>(rest.ns) > floor_ns + rest_noise_ns) {
      found.totals.push_back(rest);
    } else {
      left_out_ns += rest.ns;
    }
  }
  std::ranges::stable_sort(found.totals, std::greater(), &WaitTotal::ns);
  found.notes.push_back(fmt::format(
      "{}A row must exceed {:.0f}% of its thread's time and {:.0f} ms, plus {:.0f} µs for each "
      "wait and what jitter or a lack of cores can explain. The waits below that add up to {:.3f} "
      "s.",
      found.totals.empty() ? "No pattern was found. " : "", 100 * kLeastShareOfLife, kLeastNs / 1e6,
      kLatencyNs / 1e3, 1e-9 * static_cast<double>(left_out_ns)));
  return found;
}

}  // namespace stallprof::analysis
