// All that is settled before the program starts: the machine, the rules, and the events that they
// make.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "api/stallprof/probe.h"
#include "recording/launch.h"
#include "simulate/rules/probe_rule.h"
#include "simulate/rules/what_if_rule.h"

namespace stallprof::simulate {

struct Request {
  std::vector<std::string> command;
  std::filesystem::path directory;  // Empty for the default.
  std::filesystem::path machine_file;
  std::vector<std::string> what_ifs;
  std::vector<std::string> probes;
  std::vector<std::string> probe_libraries;
  std::vector<std::string> functions;
  std::vector<std::string> regions;
};

// What an event of the profile counts.
struct EventSource {
  enum class Quantity : std::uint8_t {
    kInstructions,
    kFlips,
    kProbe,
    kAccesses,
    kMoved,
    kMemtime,
    kLevelAccesses,  // From here on, at `level`.
    kMisses,
    kColdMisses,
    kLevelMemtime,
    kWritebacks,
    kPrefetches,
  };
  Quantity quantity;
  std::size_t number = 0;  // Of the probe from 0, or of the what-if from 1.
  std::size_t level = 0;
  bool has_loads = true;
  bool has_stores = true;
};

struct Plan {
  using Handler = void (*)(const stallprof_probe_event*);

  Machine machine;
  std::vector<WhatIfRule> what_ifs;
  std::vector<ProbeRule> probes;
  Names names;
  NameSet functions = 0;  // These two confine the counting, unless they are 0.
  NameSet regions = 0;
  bool starts_active = true;
  std::vector<void*> libraries;
  absl::flat_hash_map<std::string, Handler> handlers;
  std::vector<std::string> notes;
  std::vector<EventSource> sources;  // By event.

  const Machine& MachineOf(std::size_t number) const {
    return number == 0 ? machine : what_ifs[number - 1].machine;
  }
};

// It loads the probe libraries.
absl::StatusOr<Plan> MakePlan(const Request& request);

// Gives the launch its events and metrics, and the plan their sources.
void PlanEvents(Plan& plan, recording::Launch& launch);

}  // namespace stallprof::simulate
