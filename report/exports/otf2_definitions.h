// What the events of an OTF2 archive refer to. It is numbered as they are written, and written
// after them.
#pragma once

#include <otf2/otf2.h>

#include <map>
#include <string>
#include <vector>

#include "analysis/selection.h"
#include "profile/call_rows.h"
#include "report/numbering.h"

namespace stallprof::report {

class Otf2Definitions {
 public:
  struct Location {
    profile::Id process;  // None for a rank that is missing.
    std::string name;
    OTF2_LocationType type = OTF2_LOCATION_TYPE_CPU_THREAD;
    std::uint64_t events = 0;
  };

  // The first locations are the catalog's threads.
  Otf2Definitions(const analysis::Selection& selection, const profile::CallLists& lists);

  std::vector<Location>& locations() { return locations_; }
  OTF2_RegionRef RegionOfSite(profile::Id site);
  OTF2_RegionRef RegionOfFunction(profile::Id function);
  OTF2_MetricRef Metric(const std::string& name, const std::string& unit);

  // A communicator is made of the ranks that were seen to use it, in the world's order.
  OTF2_CommRef Communicator(std::uint64_t context) const;
  std::uint32_t RankIn(std::uint64_t context, std::int32_t world_rank) const;

  void Write(OTF2_GlobalDefWriter* writer, std::uint64_t end_ns);

 private:
  struct Members {
    OTF2_CommRef number = 0;
    std::vector<std::uint64_t> ranks;
  };

  void FindMembers(const analysis::Selection& selection);
  OTF2_StringRef Text(const std::string& text);
  void WriteLocations();
  void WriteRegions();
  void WriteCommunicators();

  const profile::Catalog& catalog_;
  const profile::CallLists& lists_;
  OTF2_GlobalDefWriter* writer_ = nullptr;
  std::vector<Location> locations_;
  std::vector<std::uint64_t> location_of_rank_;
  std::map<std::uint64_t, Members> communicators_;  // By context.
  Numbering<std::string> strings_;
  // A function; or kNoId, with a call's kind and name.
  Numbering<std::tuple<profile::Id, recording::CallKind, std::string>> regions_;
  Numbering<std::pair<std::string, std::string>> metrics_;
};

}  // namespace stallprof::report
