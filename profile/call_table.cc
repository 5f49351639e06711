#include "profile/call_table.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace stallprof::profile {
namespace {

std::int64_t UpToBytes(int size_class) {
  return size_class == 0 ? 0 : std::int64_t{1} << (std::min(size_class, 63) - 1);
}

}  // namespace

CallTable::CallTable(const Catalog& catalog, CodeTable& code) : catalog_(catalog), code_(code) {
  lists_.kinds.assign(recording::kCallKindNames.begin(), recording::kCallKindNames.end());
}

Id CallTable::AddPath(const CallLog::Site& site, const ModuleMap& modules) {
  std::vector<CodeAddress> frames = modules.Translate(site.frames);
  std::erase(frames, CodeAddress{kNoId, kSamplerCode});
  // The Fortran and C++ bindings lie between a program and the C function that is wrapped.
  while (recording::IsMpi(site.record.operation.kind) && frames.size() > 1 &&
         frames.back().module != kNoId &&
         IsMpiLibrary(catalog_.modules[frames.back().module].name)) {
    frames.pop_back();
  }
  if (site.record.path.complete == 0 || frames.empty()) {
    frames.insert(frames.begin(), {kNoId, kTruncated});
  }
  Id path = kNoId;
  for (const CodeAddress at : frames) path = code_.Extend(path, at).path;
  return path;
}

Id CallTable::AddSite(const CallLog::Site& site, const ModuleMap& modules) {
  const recording::Operation& operation = site.record.operation;
  const auto kind = static_cast<std::int64_t>(operation.kind);
  const CallSite row{IsIn(kind, lists_.kinds) ? kind : 0,
                     {operation.name.data(), strnlen(operation.name.data(), operation.name.size())},
                     AddPath(site, modules),
                     site.record.is_nested != 0};
  return Intern(row);
}

Id CallTable::Intern(const CallSite& row) {
  const auto [known, is_new] =
      site_ids_.try_emplace({row.kind_id, row.name, row.path, row.nested}, lists_.sites.size());
  if (is_new) lists_.sites.push_back(row);
  return known->second;
}

void CallTable::SetObject(const CallLog& log, std::int32_t object, CallRow& row) {
  if (object < 0) return;
  if (recording::IsMpi(lists_.sites[row.site].kind())) {
    row.peer = object;
  } else if (const auto name = log.objects.find(object); name != log.objects.end()) {
    const auto [known, is_new] = object_ids_.try_emplace(name->second, lists_.objects.size());
    if (is_new) lists_.objects.push_back(name->second);
    row.object = known->second;
  }
}

// An OpenMP worker does not see a pause begin or end, and counts it as idle time.
void CallTable::TakePausesOffIdleTime(const ProcessLog& log, Id first_thread,
                                      std::vector<CallRow>& rows) const {
  std::vector<std::uint64_t> taken_ns(log.threads.size());
  for (CallRow& row : rows) {
    if (lists_.sites[row.site].kind() != recording::CallKind::kOpenMpIdle) continue;
    const Id thread = row.thread - first_thread;
    const auto part_ns =
        std::min<std::uint64_t>(log.threads[thread].paused.wall_ns - taken_ns[thread], row.ns);
    taken_ns[thread] += part_ns;
    row.ns -= static_cast<std::int64_t>(part_ns);
  }
}

void CallTable::AddTimes(const std::vector<CallRow>& rows) {
  std::map<std::pair<Id, std::int64_t>, CallTime> times;
  for (const CallRow& row : rows) {
    const CallSite& site = lists_.sites[row.site];
    if (site.nested) continue;
    CallTime& time = times[{row.thread, site.kind_id}];
    time = {row.thread, site.kind_id, time.calls + row.calls, time.ns + row.ns};
  }
  for (const auto& [key, time] : times) lists_.times.push_back(time);
}

ImageCalls CallTable::Add(const ProcessLog& log, const ModuleMap& modules, Id first_thread,
                          std::int64_t clock_offset_ns) {
  const CallLog& calls = log.calls;
  ImageCalls image;
  for (const auto& [id, site] : calls.sites) {
    if (site.record.operation.kind != recording::CallKind::kNone)
      image.sites[id] = AddSite(site, modules);
  }
  const auto add = [&](std::uint32_t thread, std::uint32_t site, std::int32_t object, CallRow row) {
    const auto known = image.sites.find(site);
    if (known == image.sites.end()) return;
    row.thread = first_thread + thread;
    row.site = known->second;
    if (const auto region = log.regions.find(row.group);
        lists_.sites[row.site].kind() == recording::CallKind::kUserRegion &&
        region != log.regions.end()) {
      CallSite named = lists_.sites[row.site];
      named.name = region->second.name;
      row.site = image.region_sites[{site, std::exchange(row.group, 0)}] = Intern(named);
    }
    SetObject(calls, object, row);
    if (row.object != kNoId) image.objects[object] = row.object;
    image.rows.push_back(row);
  };
  for (const auto& [thread, totals] : calls.tallies) {
    add(thread, totals.key.site, totals.key.object,
        {.group = totals.key.group,
         .direction_id = static_cast<std::int64_t>(totals.key.direction),
         .up_to_bytes = UpToBytes(totals.key.size_class),
         .calls = static_cast<std::int64_t>(totals.calls),
         .ns = calls.clock.SpanNs(totals.ticks),
         .transfers = static_cast<std::int64_t>(totals.transfers),
         .bytes = static_cast<std::int64_t>(totals.bytes)});
  }
  for (const auto& [thread, open] : calls.open_calls) {
    const bool has_ended = open.HasEnded();
    if (has_ended) {
      add(thread, open.site, open.object,
          {.group = open.group,
           .calls = 1,
           .ns = calls.clock.SpanNs(open.until_ticks - open.since_ticks)});
    }
    const std::uint64_t since_ns =
        calls.clock.TimeNs(has_ended ? open.until_ticks : open.since_ticks);
    add(thread, has_ended ? open.next_site : open.site, open.object,
        {.group = has_ended ? 0 : open.group,
         .calls = 1,
         .ns = static_cast<std::int64_t>(std::max(log.last_seen_ns, since_ns) - since_ns),
         .unfinished = true});
  }
  TakePausesOffIdleTime(log, first_thread, image.rows);
  AddTimes(image.rows);
  const auto process = static_cast<Id>(catalog_.processes.size() - 1);
  for (const CallLog::Topology& topology : calls.topologies) {
    std::int64_t dimension = 0;
    for (const recording::TopologyRecord::Axis& axis : topology.axes) {
      lists_.topologies.push_back({process, static_cast<std::int64_t>(topology.context),
                                   dimension++, axis.size, axis.coordinate, axis.is_periodic != 0});
    }
  }
  if (calls.trace_events != 0) {
    const recording::TraceCostRecord cost = calls.trace_cost.value_or(recording::TraceCostRecord{});
    lists_.traces.push_back({process, static_cast<std::int64_t>(calls.trace_events),
                             static_cast<double>(calls.clock.SpanNs(cost.ticks)) /
                                 static_cast<double>(std::max<std::uint64_t>(cost.calls, 1)),
                             clock_offset_ns});
  }
  return image;
}

CallWriter::CallWriter(Database& database)
    : database_(database),
      rows_(database, kCallRowsTable),
      loads_(database, kLoadsTable),
      trace_(database, kTraceBlocksTable) {
  database.Execute("CREATE INDEX trace_blocks_by_thread ON trace_blocks (thread_id)");
}

void CallWriter::Add(const std::vector<CallRow>& rows) {
  for (const CallRow& row : rows) rows_.AddFields(kCallRowFields(row));
}

void CallWriter::AddLoads(Id process, const CallLog& log, std::int64_t clock_offset_ns) {
  for (const recording::LoadRecord& load : log.loads) {
    const auto add = [&](auto... values) {
      loads_.Add(process, static_cast<std::int64_t>(values)...);
    };
    add(load.time_ns + clock_offset_ns, load.cpu_ns, load.resident_bytes, load.minor_faults,
        load.major_faults, load.free_bytes);
  }
}

void CallWriter::AddTrace(const std::vector<PackedSamples::Block>& blocks) {
  AddBlocks(trace_, blocks);
}

void CallWriter::Finish(const CallLists& lists) { WriteCallLists(database_, lists); }

}  // namespace stallprof::profile
