// Gives the timed calls of each image the run's numbers, and writes them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <tuple>
#include <vector>

#include "profile/call_rows.h"
#include "profile/code_table.h"
#include "profile/sql_lists.h"
#include "profile/writer.h"

namespace stallprof::profile {

struct ImageCalls {
  absl::flat_hash_map<std::uint32_t, Id> sites;  // By the id in the image's records.
  // A region's visits are traced by one site, and get one named after the region.
  absl::flat_hash_map<std::pair<std::uint32_t, std::uint64_t>, Id> region_sites;
  absl::flat_hash_map<std::int32_t, Id> objects;
  std::vector<CallRow> rows;
};

class CallTable {
 public:
  CallTable(const Catalog& catalog, CodeTable& code);

  // The log's threads are the catalog's from `first_thread` on.
  ImageCalls Add(const ProcessLog& log, const ModuleMap& modules, Id first_thread,
                 std::int64_t clock_offset_ns);

  const CallLists& lists() const { return lists_; }

 private:
  Id AddPath(const CallLog::Site& site, const ModuleMap& modules);
  Id AddSite(const CallLog::Site& site, const ModuleMap& modules);
  Id Intern(const CallSite& row);
  void SetObject(const CallLog& log, std::int32_t object, CallRow& row);
  void TakePausesOffIdleTime(const ProcessLog& log, Id first_thread,
                             std::vector<CallRow>& rows) const;
  void AddTimes(const std::vector<CallRow>& rows);

  const Catalog& catalog_;
  CodeTable& code_;
  CallLists lists_;
  absl::flat_hash_map<std::tuple<std::int64_t, std::string, Id, bool>, Id> site_ids_;
  absl::flat_hash_map<std::string, Id> object_ids_;
};

class CallWriter {
 public:
  explicit CallWriter(Database& database);

  void Add(const std::vector<CallRow>& rows);
  void AddLoads(Id process, const CallLog& log, std::int64_t clock_offset_ns);
  void AddTrace(const std::vector<PackedSamples::Block>& blocks);
  void Finish(const CallLists& lists);

 private:
  Database& database_;
  Appender rows_;
  Appender loads_;
  Appender trace_;
};

}  // namespace stallprof::profile
