#include "collect/perf_data/output.h"

#include <cstring>

#include "collect/perf_data/record.h"

namespace stallprof::collect::perf_data {
namespace {

namespace fs = std::filesystem;
using recording::LossRecord;

constexpr std::uint32_t kMaxRecordings = 1 << 20;

std::string WithEventFirst(std::string_view records, std::uint16_t event) {
  std::string changed(records);
  recording::ForEachRecord(records, [&](recording::RecordType type, std::string_view body) {
    if (type != recording::RecordType::kSample) return;
    auto sample = FieldReader(body).Take<recording::SampleRecord>();
    if (sample.event == event) {
      sample.event = 0;
    } else if (sample.event < event) {
      ++sample.event;
    }
    std::memcpy(changed.data() + (body.data() - records.data()), &sample, sizeof sample);
  });
  return changed;
}

absl::Status Rewrite(const fs::path& path, std::uint16_t event) {
  const fs::path partial = fs::path(path).replace_filename(".renumbered");
  absl::StatusOr<recording::FileWriter> file = recording::FileWriter::Create(partial);
  if (!file.ok()) return file.status();
  absl::Status status;
  const auto end = recording::ReadChunks(path, [&](std::string_view records) {
    status = file->Append(WithEventFirst(records, event));
    return status.ok();
  });
  status.Update(end.status());
  std::error_code error;
  if (status.ok()) fs::rename(partial, path, error);
  if (error) status = absl::UnavailableError("cannot replace a recording: " + error.message());
  fs::remove(partial, error);
  return status;
}

}  // namespace

Output::~Output() {
  if (!directory_ || finished_) return;
  std::error_code ignored;
  for (std::uint32_t serial = 1; serial <= recordings_; ++serial) {
    fs::remove(recording::ProcessPath(launch_path_, serial), ignored);
  }
  AbandonRunDirectory(*directory_);
}

absl::Status Output::WithRemedy(const absl::Status& written) {
  if (written.ok()) return written;
  return absl::AbortedError(
      fmt::format("{}.\nChoose a place with room with -o DIR.", std::string(written.message())));
}

absl::Status Output::Claim(const fs::path& requested, const std::string& program) {
  // An import is a job of its own, even if it is started inside a parallel one.
  const Job job = FindJob([](const char* /*name*/) { return std::nullopt; });
  absl::StatusOr<RunDirectory> claimed = ClaimRunDirectory(requested, program, job);
  if (!claimed.ok()) return absl::AbortedError(claimed.status().message());
  directory_ = *std::move(claimed);
  launch_path_ = directory_->launch_path;
  return absl::OkStatus();
}

absl::StatusOr<recording::FileWriter> Output::AddRecording() {
  if (recordings_ == kMaxRecordings) return OverLimit(kMaxRecordings, "sampled processes");
  absl::StatusOr<recording::FileWriter> file =
      recording::FileWriter::Create(recording::ProcessPath(launch_path_, ++recordings_));
  if (!file.ok()) return WithRemedy(file.status());
  return file;
}

absl::Status Output::AddLosses(std::uint64_t lost_samples, std::uint64_t throttles) {
  std::string chunk;
  if (lost_samples > 0) AppendRecord(chunk, LossRecord{LossRecord::kSamples, 0, lost_samples});
  if (throttles > 0) AppendRecord(chunk, LossRecord{LossRecord::kThrottled, 0, throttles});
  if (chunk.empty()) return absl::OkStatus();
  AppendRecord(chunk, recording::ProcessEndRecord{});
  if (!losses_) {
    absl::StatusOr<recording::FileWriter> file = AddRecording();
    if (!file.ok()) return file.status();
    losses_ = *std::move(file);
  }
  return WithRemedy(losses_->Append(chunk));
}

absl::Status Output::MakeEventFirst(std::uint16_t event) {
  absl::Status status;
  for (std::uint32_t serial = 1; serial <= recordings_ && status.ok(); ++serial) {
    status = Rewrite(recording::ProcessPath(launch_path_, serial), event);
  }
  return WithRemedy(status);
}

absl::Status Output::Finish(const recording::Launch& launch, const recording::Outcome& outcome) {
  absl::Status status = Append(directory_->launch_file, launch);
  if (status.ok()) status = Append(directory_->launch_file, outcome);
  finished_ = status.ok();
  return WithRemedy(status);
}

}  // namespace stallprof::collect::perf_data
