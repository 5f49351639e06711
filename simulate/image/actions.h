// What a probe does when it fires, beside being counted.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>

#include "simulate/image/data_list.h"

namespace stallprof::simulate {

class Actions {
 public:
  Actions(const Plan& plan, Code& code, const Callers& callers)
      : plan_(plan), code_(code), callers_(callers), is_active_(plan.starts_active) {}

  bool is_active() const { return is_active_; }

  // It fills in the event's function, file and line.
  void Perform(stallprof_probe_event event, Callers::Id path, Frame frame);

 private:
  void Print(const stallprof_probe_event& event, Callers::Id path, Frame frame);

  const Plan& plan_;
  Code& code_;
  const Callers& callers_;
  bool is_active_;
  absl::flat_hash_map<std::pair<Callers::Id, Frame>, std::string> path_texts_;
};

}  // namespace stallprof::simulate
