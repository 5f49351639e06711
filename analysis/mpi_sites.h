// A selection's MPI calls, summed over ranks by function and call path.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/calls.h"

namespace stallprof::analysis {

struct Traffic {
  std::int64_t transfers = 0;
  std::int64_t bytes = 0;
  std::int64_t ns = 0;

  Traffic& operator+=(const Traffic& other) {
    *this = {transfers + other.transfers, bytes + other.bytes, ns + other.ns};
    return *this;
  }
};

struct MpiSite {
  std::string call;
  std::string path_text;
  profile::Id path = profile::kNoId;
  recording::CallKind kind{};
  std::int64_t calls = 0;
  std::int64_t ns = 0;
  std::int64_t ranks = 0;
  std::int64_t longest_ns = 0;  // In any one rank.
  Traffic sent;
  Traffic received;
  // What counts as its messages, by their size class: of a point-to-point call those that it sent,
  // or if it sent none those that it received; of another call, all.
  std::map<std::int64_t, Traffic> by_size;
  std::string_view communication_class;  // Empty if it has no partners.

  std::int64_t bytes() const;
};

// The longest first.
std::vector<MpiSite> MpiSites(const Selection& selection, const Calls& calls);

}  // namespace stallprof::analysis
