#include "diagnose/calibrate/settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "events/precise.h"
#include "report/units.h"

namespace stallprof::diagnose {
namespace {

constexpr double kKilo = 1024;
constexpr double kMega = kKilo * kKilo;
constexpr double kFastestHertz = 1e9 / events::kShortestPeriodNs;
constexpr double kSlack = 1e-9;  // For a figure that is round but for its last bits.

std::string PeriodText(double period) {
  const double whole = std::round(period);
  if (std::fmod(whole, kMega) == 0) return fmt::format("{:.0f}M", whole / kMega);
  if (std::fmod(whole, kKilo) == 0) return fmt::format("{:.0f}K", whole / kKilo);
  return fmt::format("{:.0f}", whole);
}

// The unit of its second digit, and at least 1.
double StepOf(double number) {
  return std::pow(10, std::max(std::floor(std::log10(number) + kSlack) - 1, 0.0));
}

// Without counters `mem` is the timer under another name.
std::vector<std::string> UsualEvents(EventProbe& probe, std::vector<std::string>& notes) {
  const std::vector<std::vector<Entry>> alternatives = {
      {{"page-faults", Kind::kPerf}},
      {{"cycles", Kind::kPerf}},
      {{events::kMemoryEvent, Kind::kOwn}},
      {{"PAPI_L1_DCM", Kind::kPreset}, {"cache-misses", Kind::kPerf}}};
  std::vector<std::string> names = {events::kTimeEvent};
  std::map<std::string, std::vector<std::string>> missing;  // By reason.
  for (const std::vector<Entry>& entries : alternatives) {
    for (const Entry& entry : entries) {
      const Finding finding = probe.Examine(entry);
      if (finding.can_sample && finding.source != "timer") {
        names.push_back(entry.name);
        break;
      }
      if (&entry != &entries.back()) continue;
      const bool lacks_counters = finding.source != "software" && !probe.why_uncounted().empty();
      missing[lacks_counters ? probe.why_uncounted() : finding.reason].push_back(entry.name);
    }
  }
  for (const auto& [reason, events] : missing) {
    notes.push_back(fmt::format("Not measured: {} ({}).", fmt::join(events, ", "), reason));
  }
  return names;
}

}  // namespace

std::string Setting::Rate() const {
  return is_period ? PeriodText(1 / density) : fmt::format("f{:.0f}", density);
}

std::string Setting::Label() const {
  return is_period ? "1 in " + Rate() : fmt::format("{:.0f} Hz", density);
}

std::vector<std::string> Setting::Options() const {
  std::vector<std::string> options = {"-e", event + "@" + Rate()};
  if (!tracks_heap) options.emplace_back("--no-heap");
  return options;
}

double RoundedDown(double density, bool is_period) {
  if (!is_period) return std::floor(density / StepOf(density) + kSlack) * StepOf(density);
  const double period = 1 / density;
  const double unit = period >= 10 * kMega ? kMega : period >= 10 * kKilo ? kKilo : 1;
  const double step = unit * StepOf(period / unit);
  return 1 / (std::max(std::ceil(period / step - kSlack), 1.0) * step);
}

absl::StatusOr<std::vector<ChosenEvent>> ChooseEvents(const std::vector<std::string>& named,
                                                      events::Resolver& resolver, EventProbe& probe,
                                                      std::vector<std::string>& notes) {
  std::vector<ChosenEvent> chosen;
  for (const std::string& name : named.empty() ? UsualEvents(probe, notes) : named) {
    const absl::StatusOr<events::Event> event = resolver.Resolve(name);
    if (!event.ok()) return event.status();
    if (std::ranges::count(chosen, event->name, &ChosenEvent::name) != 0) continue;
    if (!event->note.empty()) notes.push_back(event->note);
    chosen.push_back({event->name, event->source, event->counts_time});
  }
  return chosen;
}

Setting Baseline(bool tracks_heap) {
  return {.event = events::kTimeEvent, .density = 1, .tracks_heap = tracks_heap};
}

std::vector<Setting> Frequencies(const ChosenEvent& event, events::Resolver& resolver,
                                 std::vector<std::string>& notes) {
  const double tick = std::round(1e9 / static_cast<double>(resolver.machine().tick_ns));
  std::set<double> rates = {100, 250, 500, 1000, 4000};
  std::erase_if(rates, [tick](double rate) { return std::abs(rate / tick - 1) < 0.25; });
  rates.insert(tick);
  std::vector<Setting> settings;
  bool has_tick_timer = false;
  for (const double rate : rates) {
    Setting setting{.event = event.name, .density = rate};
    const absl::StatusOr<events::Event> resolved = resolver.Resolve(setting.Options()[1]);
    if (!resolved.ok() || (resolved->sources.empty() && rate > tick)) {
      notes.push_back(
          fmt::format("{} was not measured from {} up: {}.", event.name, setting.Label(),
                      resolved.ok() ? "that needs perf events, which are not allowed here"
                                    : CauseOf(resolved.status())));
      break;
    }
    const bool is_tick_timer = resolved->sources.empty();
    const bool is_own = event.name == events::kTimeEvent || event.name == events::kMemoryEvent;
    has_tick_timer |= is_tick_timer;
    setting.source = is_tick_timer ? kTickTimer : is_own ? "task-clock" : event.name;
    // A few more samples are not worth the loss of kernel time.
    setting.least_density = has_tick_timer && !is_tick_timer ? 1.5 * tick : 1;
    setting.most_density = is_tick_timer ? tick : kFastestHertz;
    settings.push_back(std::move(setting));
  }
  return settings;
}

std::vector<Setting> Periods(const ChosenEvent& event, double events_per_second,
                             std::vector<std::string>& notes) {
  constexpr double kLowHertz = 150;  // Near what 1% buys, so the curve has to get down to it.
  const bool is_hardware = event.source == "hardware";
  std::vector<double> periods = {1};
  if (is_hardware) periods = {kKilo, 8 * kKilo, 32 * kKilo, 128 * kKilo, kMega};
  while (events_per_second / periods.back() > kLowHertz) periods.push_back(4 * periods.back());
  std::vector<Setting> settings;
  for (auto period = periods.rbegin(); period != periods.rend(); ++period) {
    if (events_per_second / *period > kFastestHertz) {
      notes.push_back(fmt::format(
          "{} was not measured at 1 in {} or denser, which would be over {} samples a second.",
          event.name, PeriodText(*period), report::FormatNumber(kFastestHertz)));
      break;
    }
    settings.push_back(
        {.event = event.name,
         .source = event.source,
         .is_period = true,
         .density = 1 / *period,
         // Below 1K, some counters would quietly take a longer period.
         .most_density = std::min(1 / periods[0], kFastestHertz / events_per_second)});
  }
  return settings;
}

}  // namespace stallprof::diagnose
