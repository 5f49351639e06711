// Turns the records of a simulated image into samples, each of which stands for all the events of
// one kind at one instruction, call path and bucket.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>
#include <map>
#include <vector>

#include "profile/run_tables.h"
#include "recording/exact_counts.h"

namespace stallprof::profile {

// It fills the catalog as it reads, so it needs the turn for that throughout.
class ExactReader : public ThreadFollower {
 public:
  struct Image {
    const Rank& rank;
    const ModuleMap& modules;
    const CountTable::RegionMap& regions;
    Id first_thread;
    absl::FunctionRef<void(const PackedSamples&)> write;
  };

  ExactReader(const Image& image, RunTables& tables) : image_(image), tables_(tables) {}

  void OnRegionMark(const recording::RegionMarkRecord& record) override;
  void OnOther(recording::RecordType type, std::string_view body) override;
  void Flush();

 private:
  struct Caller {
    std::uint32_t parent = 0;
    recording::Frame frame = 0;
    Id path = kNoId;  // Once it is needed.
  };

  Id PathOf(std::uint32_t caller);
  BucketKey KeyOfSite(const recording::DataRecord& record);
  BucketKey KeyOfVariable(const recording::DataRecord& record);
  void AddData(const recording::DataRecord& record, std::string_view texts);
  void AddCounts(const recording::ExactCountsRecord& record, std::string_view counts);

  const Image image_;
  RunTables& tables_;
  std::vector<Caller> callers_{recording::CallerRecord::kRoots};
  absl::flat_hash_map<std::uint32_t, BucketKey> buckets_;
  std::int64_t region_ = -1;
  std::map<Id, std::vector<Sample>> samples_;  // By thread.
  std::size_t held_ = 0;
};

}  // namespace stallprof::profile
