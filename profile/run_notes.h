// Collects what is missing from a run, or doubtful in it, as sentences for every report.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "profile/model.h"
#include "profile/process_log.h"
#include "recording/launch.h"

namespace stallprof::profile {

class RunNotes {
 public:
  void Add(const std::string& note);

  // `file` has a Launch, and its threads used `thread_cpu_ns` in all.
  void AddLaunch(const recording::LaunchFile& file, std::int64_t thread_cpu_ns);
  void AddProcess(const ProcessLog& log, bool should_have_ended);
  void AddFileEnd(const std::string& file_name, recording::FileEnd end);

  // Sets the catalog's notes, and its run's `lost_samples` and `live`.
  void Finish(Catalog& catalog);

 private:
  void DescribeLosses();
  void DescribeRanks();
  void DescribeUncountedMpi();

  std::vector<std::string> notes_;
  std::map<std::pair<recording::LossRecord::Cause, std::uint32_t>, std::uint64_t> losses_;
  std::uint64_t unwritten_samples_ = 0;
  bool parallel_ = false;
  bool imported_ = false;
  int expected_ranks_ = 0;
  std::set<int> ranks_;
  std::set<int> running_ranks_;
  std::set<int> cut_off_ranks_;
  std::set<int> unheard_ranks_;
  std::map<int, std::set<int>> killed_ranks_;  // By signal.
  std::map<int, std::set<int>> failed_ranks_;  // By exit status.
  bool expects_mpi_ = false;
  bool has_mpi_add_on_ = false;
  bool has_mpi_library_ = false;
  bool has_counted_mpi_ = false;
  bool processes_remain_ = false;
  std::size_t unfinished_processes_ = 0;
  std::int64_t program_cpu_ns_ = 0;
  std::int64_t unsampled_cpu_ns_ = 0;
};

}  // namespace stallprof::profile
