#include "report/exports/otf2_definitions.h"

#include <fmt/format.h>

#include <set>

#include "profile/trace_reader.h"
#include "report/units.h"

namespace stallprof::report {
namespace {

using profile::Id;
using profile::kNoId;
using recording::CallKind;

std::pair<OTF2_RegionRole, OTF2_Paradigm> RoleOf(CallKind kind) {
  switch (kind) {
    case CallKind::kPointToPoint:
      return {OTF2_REGION_ROLE_POINT2POINT, OTF2_PARADIGM_MPI};
    case CallKind::kCollective:
      return {OTF2_REGION_ROLE_COLL_OTHER, OTF2_PARADIGM_MPI};
    case CallKind::kOneSided:
    case CallKind::kOneSidedSync:
      return {OTF2_REGION_ROLE_RMA, OTF2_PARADIGM_MPI};
    case CallKind::kMpiIo:
      return {OTF2_REGION_ROLE_FILE_IO, OTF2_PARADIGM_MPI};
    case CallKind::kParallelRegion:
      return {OTF2_REGION_ROLE_PARALLEL, OTF2_PARADIGM_OPENMP};
    case CallKind::kOpenMpBarrier:
      return {OTF2_REGION_ROLE_BARRIER, OTF2_PARADIGM_OPENMP};
    case CallKind::kUserRegion:
      return {OTF2_REGION_ROLE_CODE, OTF2_PARADIGM_USER};
    default:
      return {recording::IsIo(kind) ? OTF2_REGION_ROLE_FILE_IO : OTF2_REGION_ROLE_FUNCTION,
              recording::IsMpi(kind)      ? OTF2_PARADIGM_MPI
              : recording::IsOpenMp(kind) ? OTF2_PARADIGM_OPENMP
                                          : OTF2_PARADIGM_NONE};
  }
}

}  // namespace

Otf2Definitions::Otf2Definitions(const analysis::Selection& selection,
                                 const profile::CallLists& lists)
    : catalog_(selection.catalog()), lists_(lists) {
  for (const profile::Thread& thread : catalog_.threads) {
    locations_.push_back({thread.process, ThreadName(thread)});
  }
  FindMembers(selection);
}

void Otf2Definitions::FindMembers(const analysis::Selection& selection) {
  constexpr std::int64_t kMostRanks = 1 << 24;
  std::map<std::uint64_t, std::set<std::uint64_t>> members;
  std::map<std::uint64_t, Id> thread_of_rank;
  profile::TraceReader reader(selection.profile(), lists_);
  for (const Id thread : reader.threads()) {
    const std::int64_t rank = catalog_.processes[catalog_.threads[thread].process].rank.value_or(0);
    for (profile::TracedCall call; reader.Next(thread, call);) {
      if (!recording::IsMpi(lists_.sites[call.site].kind())) continue;
      thread_of_rank.try_emplace(rank, thread);
      for (const recording::Link& link : call.links) {
        for (const std::int64_t member : {rank, std::int64_t{link.peer}}) {
          if (member >= 0 && member < kMostRanks) members[link.context].insert(member);
        }
      }
    }
  }
  selection.Check(reader.status());
  for (const auto& [context, ranks] : members) {
    const auto number = static_cast<OTF2_CommRef>(communicators_.size());
    communicators_[context] = {number, {ranks.begin(), ranks.end()}};
    for (std::uint64_t rank = location_of_rank_.size(); rank <= *ranks.rbegin(); ++rank) {
      const auto known = thread_of_rank.find(rank);
      location_of_rank_.push_back(known == thread_of_rank.end() ? locations_.size()
                                                                : known->second);
      if (known == thread_of_rank.end())
        locations_.push_back({kNoId, fmt::format("rank {}", rank)});
    }
  }
}

OTF2_RegionRef Otf2Definitions::RegionOfSite(Id site) {
  return regions_.Of({kNoId, lists_.sites[site].kind(), lists_.sites[site].name});
}

OTF2_RegionRef Otf2Definitions::RegionOfFunction(Id function) {
  return regions_.Of({function, CallKind::kNone, ""});
}

OTF2_MetricRef Otf2Definitions::Metric(const std::string& name, const std::string& unit) {
  return metrics_.Of({name, unit});
}

OTF2_CommRef Otf2Definitions::Communicator(std::uint64_t context) const {
  const auto known = communicators_.find(context);
  return known == communicators_.end() ? OTF2_UNDEFINED_COMM : known->second.number;
}

std::uint32_t Otf2Definitions::RankIn(std::uint64_t context, std::int32_t world_rank) const {
  const auto known = communicators_.find(context);
  if (known == communicators_.end() || world_rank < 0) return OTF2_UNDEFINED_UINT32;
  const std::vector<std::uint64_t>& ranks = known->second.ranks;
  return std::ranges::lower_bound(ranks, static_cast<std::uint64_t>(world_rank)) - ranks.begin();
}

OTF2_StringRef Otf2Definitions::Text(const std::string& text) {
  constexpr std::size_t kLongest = 1 << 14;  // A record must fit in a chunk.
  const std::size_t count = strings_.values().size();
  const OTF2_StringRef number = strings_.Of(text);
  if (number == count) {
    OTF2_GlobalDefWriter_WriteString(writer_, number, Shorten(Printable(text), kLongest).c_str());
  }
  return number;
}

void Otf2Definitions::WriteLocations() {
  OTF2_GlobalDefWriter_WriteSystemTreeNode(writer_, 0, Text("job"), Text("machine"),
                                           OTF2_UNDEFINED_SYSTEM_TREE_NODE);
  Numbering<std::string> hosts;
  for (const profile::Process& process : catalog_.processes) hosts.Of(process.host);
  for (const std::string& host : hosts.values()) {
    OTF2_GlobalDefWriter_WriteSystemTreeNode(writer_, hosts.Of(host) + 1, Text(host), Text("node"),
                                             0);
  }
  OTF2_LocationGroupRef groups = 0;
  const auto add_group = [&](const std::string& name, OTF2_SystemTreeNodeRef node) {
    OTF2_GlobalDefWriter_WriteLocationGroup(writer_, groups, Text(name),
                                            OTF2_LOCATION_GROUP_TYPE_PROCESS, node,
                                            OTF2_UNDEFINED_LOCATION_GROUP);
    return groups++;
  };
  for (const profile::Process& process : catalog_.processes) {
    add_group(ProcessName(process), hosts.Of(process.host) + 1);
  }
  for (std::size_t id = 0; id < locations_.size(); ++id) {
    const auto& [process, name, type, events] = locations_[id];
    OTF2_GlobalDefWriter_WriteLocation(writer_, id, Text(name), type, events,
                                       process == kNoId ? add_group(name, 0) : process);
  }
}

void Otf2Definitions::WriteRegions() {
  OTF2_RegionRef number = 0;
  for (const auto& [id, kind, call] : regions_.values()) {
    const profile::Function function =
        id == kNoId ? profile::Function{call} : catalog_.functions[id];
    const auto [role, paradigm] = RoleOf(kind);
    const OTF2_StringRef name = Text(function.name);
    OTF2_GlobalDefWriter_WriteRegion(
        writer_, number++, name, name, Text(""), role,
        id == kNoId ? paradigm : OTF2_Paradigm{OTF2_PARADIGM_SAMPLING}, OTF2_REGION_FLAG_NONE,
        function.file == kNoId ? OTF2_UNDEFINED_STRING : Text(catalog_.files[function.file]),
        function.line, 0);
  }
}

// Group 0 lists the ranks' locations, and group n + 1 the members of communicator n.
void Otf2Definitions::WriteCommunicators() {
  const auto add_group = [this](OTF2_GroupRef number, OTF2_GroupType type,
                                const std::vector<std::uint64_t>& members) {
    OTF2_GlobalDefWriter_WriteGroup(writer_, number, Text(""), type, OTF2_PARADIGM_MPI,
                                    OTF2_GROUP_FLAG_NONE, members.size(), members.data());
  };
  if (!communicators_.empty()) add_group(0, OTF2_GROUP_TYPE_COMM_LOCATIONS, location_of_rank_);
  for (const auto& [context, members] : communicators_) {
    add_group(members.number + 1, OTF2_GROUP_TYPE_COMM_GROUP, members.ranks);
    const std::string name = context == recording::kWorldContext
                                 ? "MPI_COMM_WORLD"
                                 : fmt::format("communicator {}", members.number);
    OTF2_GlobalDefWriter_WriteComm(writer_, members.number, Text(name), members.number + 1,
                                   OTF2_UNDEFINED_COMM, OTF2_COMM_FLAG_NONE);
  }
}

void Otf2Definitions::Write(OTF2_GlobalDefWriter* writer, std::uint64_t end_ns) {
  writer_ = writer;
  OTF2_GlobalDefWriter_WriteClockProperties(writer_, 1'000'000'000, 0, end_ns + 1,
                                            catalog_.run.start_unix_ns);
  WriteLocations();
  WriteRegions();
  WriteCommunicators();
  OTF2_MetricRef number = 0;
  for (const auto& [name, unit] : metrics_.values()) {
    OTF2_GlobalDefWriter_WriteMetricMember(writer_, number, Text(name), Text(""),
                                           OTF2_METRIC_TYPE_OTHER, OTF2_METRIC_ABSOLUTE_POINT,
                                           OTF2_TYPE_DOUBLE, OTF2_BASE_DECIMAL, 0, Text(unit));
    OTF2_GlobalDefWriter_WriteMetricClass(writer_, number, 1, &number, OTF2_METRIC_ASYNCHRONOUS,
                                          OTF2_RECORDER_KIND_ABSTRACT);
    ++number;
  }
}

}  // namespace stallprof::report
