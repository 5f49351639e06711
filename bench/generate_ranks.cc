// Writes the synthetic recordings of a large job, from a real run of one process.
//
// Each rank draws its own samples from the real ones, with their call paths and registers, among
// the real heap blocks. It has its own host, ids, clocks, speed and load addresses. What was put in
// is printed as JSON.
#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <random>

#include "profile/run_files.h"
#include "profile/workers.h"
#include "recording/decoder.h"
#include "recording/launch.h"

namespace stallprof::bench {
namespace {

namespace fs = std::filesystem;
using recording::BytesOf;
using recording::Frame;
using recording::SampleRecord;

constexpr double kPeriodNs = 1e7;
constexpr int kSamplesInChunk = 100;  // A second's.
constexpr int kRanksOnHost = 128;

struct Written {
  std::uint64_t weight_ns = 0;
  std::uint64_t blocks = 0;  // Of the allocator's.
  absl::Status status;
};

// One synthetic process, and how the real one's numbers become its own.
class Rank {
 public:
  Rank(int number, const recording::Launch& real, double stretch, recording::FileWriter file)
      : random_(number),
        real_start_ns_(real.start_ns),
        stretch_(stretch),
        file_(std::move(file)),
        id_shift_(number % kRanksOnHost * 64) {
    speed_ = std::uniform_real_distribution(0.9, 1.1)(random_);
    start_ns_ = 1'000'000'000 + random_() % 1'000'000'000'000'000;
    for (std::uint64_t& shift : shifts_) shift = random_() % 4096 << 20;
  }

  std::mt19937_64& random() { return random_; }
  Written& written() { return written_; }
  std::uint32_t Id(std::uint64_t real) const { return real + id_shift_; }
  std::uint64_t Weight() const { return std::llround(kPeriodNs * speed_); }

  std::uint64_t Span(std::uint64_t real_ns) const {
    return std::llround(static_cast<double>(real_ns) * stretch_ * speed_);
  }
  std::uint64_t Time(std::uint64_t real_ns) const {
    return start_ns_ + Span(std::max(real_ns, real_start_ns_) - real_start_ns_);
  }
  recording::CpuClocks Clocks(const recording::CpuClocks& real) const {
    return {Span(real.total_ns), Span(real.user_tick_ns), Span(real.kernel_tick_ns)};
  }

  // The kernel chooses one place for the program with its heap, and another for the rest. Any
  // number as large as their addresses is taken for one.
  std::uint64_t Address(std::uint64_t real) const {
    if (real >> 44 == 0 || real >> 48 != 0) return real;
    const std::uint64_t top = real >> 44;
    return real - shifts_[top == 0x7 || top == 0xf ? 1 : 0];
  }

  template <typename Record>
  void Add(const Record& record, std::string_view tail = {}) {
    recording::AppendRecord(chunk_, record, tail);
    if (chunk_.size() > recording::kMaxChunkBytes / 2) Flush();
  }

  void SetStream(const recording::StreamRecord& record) {
    stream_ = record.id;
    Add(record);
  }

  template <typename Record>
  void AddWithPath(Record record, std::string tail, const std::vector<Frame>& frames) {
    std::vector<Frame>& last = last_paths_[stream_];
    const std::size_t kept = std::ranges::mismatch(frames, last).in1 - frames.begin();
    record.path.kept = kept;
    record.path.added = frames.size() - kept;
    for (std::size_t i = frames.size(); i > kept; --i) tail += BytesOf(frames[i - 1]);
    last = frames;
    Add(record, tail);
    if (Record::kType == SampleRecord::kType && ++samples_ % kSamplesInChunk == 0) Flush();
  }

  void Flush() {
    if (!chunk_.empty()) written_.status.Update(file_.Append(chunk_));
    chunk_.clear();
  }

 private:
  std::mt19937_64 random_;
  std::uint64_t real_start_ns_;
  double stretch_;
  recording::FileWriter file_;
  std::uint32_t id_shift_;
  double speed_;
  std::uint64_t start_ns_;
  std::array<std::uint64_t, 2> shifts_{};
  std::uint64_t stream_ = 0;
  std::map<std::uint64_t, std::vector<Frame>> last_paths_;
  std::string chunk_;
  int samples_ = 0;
  Written written_;
};

// The real process, as steps that write its records for a rank.
class Template : public recording::RecordVisitor {
 public:
  double cpu_ns() const { return cpu_ns_; }

  void Write(Rank& rank, int samples) const {
    std::vector<int> copies(steps_.size(), 1);
    for (const std::size_t step : sample_steps_) copies[step] = 0;
    for (int i = 0; i < samples; ++i) {
      ++copies[sample_steps_[rank.random()() % sample_steps_.size()]];
    }
    for (std::size_t step = 0; step < steps_.size(); ++step) {
      for (int i = 0; i < copies[step]; ++i) steps_[step](rank);
    }
    rank.Flush();
  }

  void OnStream(const recording::StreamRecord& record) override {
    steps_.emplace_back([record](Rank& rank) { rank.SetStream(record); });
  }

  void OnProcessStart(const recording::ProcessStartRecord& real) override {
    steps_.emplace_back([real](Rank& rank) {
      rank.Add(recording::ProcessStartRecord{rank.Time(real.time_ns), rank.Id(real.pid),
                                             rank.Id(real.parent_pid), 1, 0});
    });
  }

  void OnThreadStart(const recording::ThreadStartRecord& real) override {
    steps_.emplace_back([real](Rank& rank) {
      rank.Add(recording::ThreadStartRecord{
          rank.Time(real.time_ns), rank.Id(real.tid), rank.Address(real.stack_low),
          rank.Address(real.stack_high), rank.Clocks(real.clocks)});
    });
  }

  void OnThreadClock(const recording::ThreadClockRecord& real) override {
    steps_.emplace_back([real](Rank& rank) {
      rank.Add(recording::ThreadClockRecord{rank.Time(real.time_ns), rank.Id(real.tid), real.ended,
                                            rank.Clocks(real.clocks), real.sampler_ns, real.name});
    });
  }

  void OnModule(const recording::ModuleRecord& real, std::string_view path) override {
    steps_.emplace_back([real, text = std::string(path) + '\0'](Rank& rank) {
      recording::ModuleRecord own = real;
      own.time_ns = rank.Time(real.time_ns);
      for (std::uint64_t* at : {&own.bias, &own.start, &own.end}) *at = rank.Address(*at);
      rank.Add(own, text);
    });
  }

  void OnSample(const recording::DecodedSample& real) override {
    if (real.record.event != 0) return;
    cpu_ns_ += static_cast<double>(real.record.weight);
    sample_steps_.push_back(steps_.size());
    steps_.emplace_back([record = real.record, registers = real.registers,
                         frames = FramesOf(real.path)](Rank& rank) {
      SampleRecord own = record;
      own.time_ns = rank.Time(record.time_ns);
      own.weight = rank.Weight();
      own.flags &=
          SampleRecord::kInKernel | SampleRecord::kHasRegistersX86 | SampleRecord::kHasRegistersArm;
      std::string tail;
      if (registers) {
        const std::size_t count = (own.flags & SampleRecord::kHasRegistersX86) != 0 ? 16 : 32;
        for (std::size_t i = 0; i < count; ++i)
          tail += BytesOf(rank.Address(registers->general[i]));
        tail += BytesOf(registers->flags);
      }
      rank.written().weight_ns += own.weight;
      rank.AddWithPath(own, std::move(tail), frames);
    });
  }

  void OnAllocation(const recording::AllocationRecord& real,
                    const recording::CallPath& path) override {
    steps_.emplace_back([real, frames = FramesOf(path)](Rank& rank) {
      recording::AllocationRecord own = real;
      own.time_ns = rank.Time(real.time_ns);
      own.address = rank.Address(real.address);
      if ((real.flags & recording::AllocationRecord::kAnonymousMapping) == 0 && real.bytes != 0) {
        ++rank.written().blocks;
      }
      rank.AddWithPath(own, {}, frames);
    });
  }

  void OnRelease(const recording::ReleaseRecord& real) override {
    steps_.emplace_back([real](Rank& rank) {
      rank.Add(recording::ReleaseRecord{rank.Time(real.time_ns), rank.Address(real.address),
                                        real.unmapped_bytes});
    });
  }

  void OnProcessEnd(const recording::ProcessEndRecord& real) override {
    steps_.emplace_back(
        [real](Rank& rank) { rank.Add(recording::ProcessEndRecord{rank.Time(real.noticed_ns)}); });
  }

 private:
  static std::vector<Frame> FramesOf(const recording::CallPath& path) {
    return {path.frames.begin(), path.frames.end()};
  }

  std::vector<std::function<void(Rank&)>> steps_;
  std::vector<std::size_t> sample_steps_;
  double cpu_ns_ = 0;
};

struct Job {
  fs::path directory;
  int ranks = 0;
  int samples = 0;  // Of each.
  recording::LaunchFile real;
  Template process;
};

// From the largest recording of the run's first launcher.
absl::Status ReadTemplate(const fs::path& directory, Job& job) {
  const absl::StatusOr<profile::RunFiles> files = profile::ListRunFiles(directory);
  if (!files.ok()) return files.status();
  absl::Status unfit = absl::InvalidArgumentError(
      fmt::format("{} is no finished run with timer samples.\nRecord one with `stallprof run -e "
                  "time@f4000`.",
                  directory.string()));
  if (files->launches.empty() || files->launches.begin()->second.empty()) return unfit;
  const auto& [name, images] = *files->launches.begin();
  const absl::StatusOr<recording::LaunchFile> file = recording::ReadLaunchFile(directory / name);
  if (!file.ok()) return file.status();
  job.real = *file;
  const auto largest =
      std::ranges::max_element(images, {}, [](const auto& image) { return image.second.bytes; });
  std::size_t chunks = ~std::size_t{0};
  const auto end = recording::Decode(directory / largest->second.name, job.process, chunks);
  if (!end.ok()) return end.status();
  const bool is_fit = file->launch && file->outcome && !file->launch->events.empty() &&
                      file->launch->events[0].counts_time && job.process.cpu_ns() > 0;
  return is_fit ? absl::OkStatus() : unfit;
}

Written WriteRank(const Job& job, int number) {
  const fs::path path = recording::LaunchPath(job.directory, number);
  absl::StatusOr<recording::FileWriter> launcher = recording::FileWriter::Create(path);
  if (!launcher.ok()) return {.status = launcher.status()};
  absl::StatusOr<recording::FileWriter> file =
      recording::FileWriter::Create(recording::ProcessPath(path, 1));
  if (!file.ok()) return {.status = file.status()};
  recording::Launch launch = *job.real.launch;
  Rank rank(number, launch, job.samples * kPeriodNs / job.process.cpu_ns(), *std::move(file));
  job.process.Write(rank, job.samples);

  launch.host = fmt::format("synthetic{:04}", number / kRanksOnHost);
  launch.rank = number;
  launch.ranks = job.ranks;
  launch.parallel = true;
  launch.start_ns = rank.Time(launch.start_ns);
  launch.start_unix_ns += rank.random()() % 100'000'000;
  launch.events.resize(1);
  launch.groups.clear();
  launch.metrics.clear();
  launch.remarks = {"These recordings are synthetic."};
  Written written = rank.written();
  written.status.Update(recording::Append(*launcher, launch));
  written.status.Update(
      recording::Append(*launcher, recording::Outcome{.end_ns = rank.Time(job.real.outcome->end_ns),
                                                      .program_cpu_ns = written.weight_ns}));
  return written;
}

absl::Status Generate(std::span<char*> arguments) {
  Job job;
  if (arguments.size() != 4 || !absl::SimpleAtoi(arguments[2], &job.ranks) || job.ranks < 1 ||
      !absl::SimpleAtoi(arguments[3], &job.samples) || job.samples < 1) {
    return absl::InvalidArgumentError("usage: generate_ranks REAL_RUN NEW_RUN RANKS SAMPLES_EACH");
  }
  if (absl::Status read = ReadTemplate(arguments[0], job); !read.ok()) return read;
  job.directory = arguments[1];
  std::error_code ignored;
  fs::create_directories(job.directory, ignored);
  std::vector<Written> ranks(job.ranks);
  profile::RunTasks(ranks.size(), profile::WorkerCount(), [&](std::size_t rank) {
    ranks[rank] = WriteRank(job, static_cast<int>(rank));
  });
  std::vector<std::uint64_t> weights;
  std::uint64_t blocks = 0;
  for (const Written& written : ranks) {
    if (!written.status.ok()) return written.status;
    weights.push_back(written.weight_ns);
    blocks += written.blocks;
  }
  std::ofstream(job.directory / recording::kJobFile) << "synthetic";
  std::cout << fmt::format(R"({{"tracked_blocks": {}, "weight_ns_by_rank": [{}]}})", blocks,
                           fmt::join(weights, ", "))
            << '\n';
  return absl::OkStatus();
}

}  // namespace
}  // namespace stallprof::bench

int main(int count, char** words) {
  const absl::Status status = stallprof::bench::Generate({words + 1, words + count});
  if (!status.ok()) std::cerr << "generate_ranks: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
