#include "simulate/plan.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "binary/elf_file.h"
#include "events/spelling.h"
#include "simulate/model/this_machine.h"

namespace stallprof::simulate {
namespace {

using Quantity = EventSource::Quantity;
using recording::LevelEvent;

// With these, the events stay below the 256 that a record can tell apart.
constexpr std::size_t kMostWhatIfs = 16;
constexpr std::size_t kMostProbes = 64;

absl::Status LoadHandlers(const std::vector<std::string>& paths, Plan& plan) {
  std::vector<std::string> exported;
  for (const std::string& path : paths) {
    void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      return absl::InvalidArgumentError(fmt::format(
          "cannot load the probe library: {}.\nBuild it with -shared -fPIC, and check its path.",
          dlerror()));
    }
    plan.libraries.push_back(library);
    const std::unique_ptr<binary::ElfFile> elf = binary::ElfFile::Open(path);
    for (const binary::ElfSymbol& symbol : elf->DynamicSymbols()) {
      if (!symbol.is_function) continue;
      const std::string& name = exported.emplace_back(symbol.name);
      plan.handlers.try_emplace(name,
                                reinterpret_cast<Plan::Handler>(dlsym(library, name.c_str())));
    }
  }
  for (const ProbeRule& rule : plan.probes) {
    for (const ProbeRule::Action& action : rule.actions) {
      if (action.handler.empty() || plan.handlers.contains(action.handler)) continue;
      return action.spot.Error(
          fmt::format("no probe library has a function '{}'", action.handler),
          paths.empty()
              ? "Name the library with --probe-library. See <stallprof/probe.h>."
              : events::NearestOr(action.handler, exported, "Define it with STALLPROF_PROBE."));
    }
  }
  return absl::OkStatus();
}

template <typename Rule>
absl::Status ParseAll(const std::vector<std::string>& texts, std::size_t most, const char* option,
                      absl::StatusOr<Rule> (*parse)(const std::string&, const Machine&, Names&),
                      Plan& plan, std::vector<Rule>& rules) {
  if (texts.size() > most) {
    return absl::InvalidArgumentError(fmt::format(
        "a run can have {} rules of {}, not {}.\nMake several runs.", most, option, texts.size()));
  }
  for (const std::string& text : texts) {
    absl::StatusOr<Rule> rule = parse(text, plan.machine, plan.names);
    if (!rule.ok()) return rule.status();
    rules.push_back(*std::move(rule));
  }
  return absl::OkStatus();
}

absl::Status Confine(const std::vector<std::string>& texts, Name::Kind kind, const char* option,
                     Names& names, NameSet& set) {
  for (const std::string& text : texts) {
    const absl::StatusOr<NameSet> added = names.Add(kind, text, {option, text});
    if (!added.ok()) return added.status();
    set |= *added;
  }
  return absl::OkStatus();
}

// Collection starts as the first rule that switches it does not leave it.
std::optional<bool> StartsActive(const std::vector<ProbeRule>& probes) {
  using enum ProbeRule::Action::Kind;
  for (const ProbeRule& rule : probes) {
    for (const ProbeRule::Action& action : rule.actions) {
      if (action.kind == kActivate || action.kind == kDeactivate) return action.kind == kDeactivate;
    }
  }
  return std::nullopt;
}

class EventLister {
 public:
  EventLister(Plan& plan, recording::Launch& launch)
      : plan_(plan),
        launch_(launch),
        is_partial_(plan.functions != 0 || plan.regions != 0 || StartsActive(plan.probes)) {}

  void AddBaseline() {
    Add("memtime", {Quantity::kMemtime}, plan_.machine.Describe());
    Add("instructions", {Quantity::kInstructions});
    Add("flips", {Quantity::kFlips});
    Add("loads", {.quantity = Quantity::kAccesses, .has_stores = false});
    Add("stores", {.quantity = Quantity::kAccesses, .has_loads = false});
    bool is_first = true;
    for (std::size_t level = 0; level < kLevelNames.size(); ++level) {
      const std::optional<Level>& model = plan_.machine.levels[level];
      if (!model) continue;
      const auto add = [&](const char* name, Quantity quantity, bool has_loads = true) {
        Add(LevelEvent(level, name), {quantity, 0, level, has_loads});
      };
      if (level != kTlb && !std::exchange(is_first, false)) {
        add("accesses", Quantity::kLevelAccesses);
        add("stores", Quantity::kLevelAccesses, /*has_loads=*/false);
      }
      add("misses", Quantity::kMisses);
      add("store_misses", Quantity::kMisses, /*has_loads=*/false);
      add("cold_misses", Quantity::kColdMisses);
      add("memtime", Quantity::kLevelMemtime);
      if (level != kTlb && !model->writes_through) add("writebacks", Quantity::kWritebacks);
      if (model->prefetches_streams || model->prefetches_strides) {
        add("prefetches", Quantity::kPrefetches);
      }
    }
  }

  void AddWhatIf(std::size_t number) {
    const WhatIfRule& rule = plan_.what_ifs[number - 1];
    Add(recording::WhatIfEvent(number, "memtime"), {Quantity::kMemtime, number}, rule.text);
    if (!rule.changes.empty()) {
      Add(recording::WhatIfEvent(number, "moved"), {Quantity::kMoved, number});
    }
    for (std::size_t level = 0; level < kLevelNames.size(); ++level) {
      if (!rule.machine.levels[level]) continue;
      Add(recording::WhatIfEvent(number, LevelEvent(level, "misses")),
          {Quantity::kMisses, number, level});
    }
  }

  void Add(const std::string& name, const EventSource& source, const std::string& rule = "") {
    launch_.events.push_back({.name = name,
                              .source = std::string(recording::kSimulated),
                              .period = 1,
                              .description = rule,
                              .is_partial = is_partial_});
    plan_.sources.push_back(source);
  }

 private:
  Plan& plan_;
  recording::Launch& launch_;
  const bool is_partial_;
};

// Those of the metric files that the events allow, in terms of the events.
std::vector<recording::Metric> MetricsOf(const Machine& machine) {
  std::vector<recording::Metric> metrics = {
      {"mips", "instructions / seconds / 1e6", "MIPS"},
      {"mflips", "flips / seconds / 1e6", "MFLIP/s"},
      {"intensity", "flips / (loads + stores)", "flips/access"},
      {"instructions_per_load_store", "instructions / (loads + stores)", "instructions/access"}};
  if (machine.levels[0]) {
    metrics.insert(metrics.end(),
                   {{"load_stores_per_miss", "(loads + stores) / l1_misses", "accesses/miss"},
                    {"loads_per_miss", "loads / (l1_misses - l1_store_misses)", "loads/miss"},
                    {"stores_per_miss", "stores / l1_store_misses", "stores/miss"}});
  }
  bool is_first = true;
  for (std::size_t level = 0; level < kCacheLevels; ++level) {
    if (!machine.levels[level]) continue;
    const std::string accesses =
        std::exchange(is_first, false) ? "(loads + stores)" : LevelEvent(level, "accesses");
    metrics.push_back({LevelEvent(level, "hit_rate"),
                       fmt::format("1 - {} / {}", LevelEvent(level, "misses"), accesses), "share"});
  }
  if (machine.levels[kTlb]) {
    metrics.push_back({"loads_per_tlb_miss", "loads / tlb_misses", "loads/miss"});
  }
  return metrics;
}

}  // namespace

absl::StatusOr<Plan> MakePlan(const Request& request) {
  Plan plan;
  const absl::StatusOr<Machine> machine = request.machine_file.empty()
                                              ? simulate::MachineOf(AskHwloc(), plan.notes)
                                              : ReadMachine(request.machine_file);
  if (!machine.ok()) return machine.status();
  plan.machine = *machine;
  absl::Status status =
      ParseAll(request.what_ifs, kMostWhatIfs, "--what-if", ParseWhatIf, plan, plan.what_ifs);
  status.Update(ParseAll(request.probes, kMostProbes, "--probe", ParseProbe, plan, plan.probes));
  status.Update(
      Confine(request.functions, Name::Kind::kFunction, "--function", plan.names, plan.functions));
  status.Update(
      Confine(request.regions, Name::Kind::kRegion, "--region", plan.names, plan.regions));
  if (status.ok()) status = LoadHandlers(request.probe_libraries, plan);
  if (!status.ok()) return status;
  plan.starts_active = StartsActive(plan.probes).value_or(true);
  std::vector<std::string> parts = request.functions;
  parts.insert(parts.end(), request.regions.begin(), request.regions.end());
  if (StartsActive(plan.probes)) parts.emplace_back("where the probes activated it");
  if (!parts.empty()) {
    plan.notes.push_back(
        fmt::format("Only a part of the run was counted: {}.", fmt::join(parts, ", ")));
  }
  return plan;
}

void PlanEvents(Plan& plan, recording::Launch& launch) {
  EventLister lister(plan, launch);
  lister.AddBaseline();
  for (std::size_t number = 1; number <= plan.what_ifs.size(); ++number) lister.AddWhatIf(number);
  for (std::size_t i = 0; i < plan.probes.size(); ++i) {
    lister.Add(recording::ProbeEvent(i + 1), {Quantity::kProbe, i}, plan.probes[i].text);
  }
  launch.metrics = MetricsOf(plan.machine);
  launch.why_uncounted = "a simulation has no hardware counters";
}

}  // namespace stallprof::simulate
