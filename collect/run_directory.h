// Claims a run's directory for one job, with no lock and no waiting, since it may be on NFS.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>

#include "collect/job.h"
#include "recording/file.h"

namespace stallprof::collect {

struct RunDirectory {
  std::filesystem::path shown;  // As the user gave it.
  std::filesystem::path launch_path;
  recording::FileWriter launch_file;
  bool created;
};

// `requested` must be new, empty or this job's. If it is empty, the name comes from `program`.
absl::StatusOr<RunDirectory> ClaimRunDirectory(const std::filesystem::path& requested,
                                               const std::string& program, const Job& job);

// Undoes a claim whose program could not be started.
void AbandonRunDirectory(const RunDirectory& directory);

std::string ExplainFailedWrite(const absl::Status& failure);

}  // namespace stallprof::collect
