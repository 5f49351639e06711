#include "fleet/batch.h"

#include <fmt/format.h>
#include <xxhash.h>
#include <zstd.h>

#include <cmath>
#include <memory>
#include <random>

#include "fleet/settings.h"
#include "profile/frame_roles.h"

namespace stallprof::fleet {
namespace {

constexpr std::string_view kBatchMagic = "stallprof batch";
constexpr std::int64_t kBatchVersion = 1;
constexpr std::size_t kMaxBatchBytes = std::size_t{256} << 20;

// Of 63 bits, since SQLite has no unsigned numbers.
std::int64_t HashOf(const void* data, std::size_t bytes, std::uint64_t seed = 0) {
  return static_cast<std::int64_t>(XXH3_64bits_withSeed(data, bytes, seed) >> 1);
}

// The libraries under MPI count too, since a truncated stack may not reach MPI's own.
bool IsInMpi(const Frame& frame) {
  return profile::IsMpiLibrary(frame.module) || frame.module.starts_with("libopen-pal") ||
         frame.module.starts_with("mca_") || frame.function.starts_with("MPI_") ||
         frame.function.starts_with("PMPI_");
}

std::int64_t Scaled(std::int64_t us, double scale) {
  return std::llround(scale * static_cast<double>(us));
}

void AppendArrays(const absl::btree_map<std::int64_t, std::int64_t>& map, double scale, Row& row) {
  std::array<std::vector<std::int64_t>, 2> arrays;
  for (const auto& [key, value] : map) {
    arrays[0].push_back(key);
    arrays[1].push_back(Scaled(value, scale));
  }
  for (const std::vector<std::int64_t>& array : arrays) row.push_back(ArrayText(array));
}

}  // namespace

std::string Batch::Packed() const {
  const std::string text =
      fmt::format("{}\t{}\t{}\t{}\n{}{}{}", kBatchMagic, kBatchVersion, usage.size(), stacks.size(),
                  TabSeparated(usage), TabSeparated(stacks), TabSeparated(functions));
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  packed.resize(
      ZSTD_compress2(context.get(), packed.data(), packed.size(), text.data(), text.size()));
  return packed;
}

absl::StatusOr<Batch> Batch::Unpack(const std::string& packed) {
  absl::Status damaged = absl::DataLossError("it is damaged");
  const unsigned long long size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (size > kMaxBatchBytes) return damaged;
  std::string text(size, '\0');
  if (ZSTD_decompress(text.data(), size, packed.data(), packed.size()) != size) return damaged;
  Rows rows = ParseTabSeparated(text);
  if (rows.empty() || rows[0].size() < 4 || rows[0][0] != kBatchMagic) return damaged;
  if (NumberOf(rows[0][1]) > kBatchVersion) {
    return absl::FailedPreconditionError("version " + std::to_string(NumberOf(rows[0][1])));
  }
  Batch batch;
  for (std::size_t i = 1; i < rows.size(); ++i) {
    const auto [list, columns] =
        std::ssize(batch.usage) < NumberOf(rows[0][2])
            ? std::pair(&batch.usage, MinutesTable().columns.size())
        : std::ssize(batch.stacks) < NumberOf(rows[0][3])
            ? std::pair(&batch.stacks, StacksTable().columns.size() - 1)
            : std::pair(&batch.functions, FunctionsTable().columns.size() - 1);
    if (rows[i].size() != columns) return damaged;
    list->push_back(std::move(rows[i]));
  }
  return batch;
}

BatchBuilder::BatchBuilder(std::string host) : host_(std::move(host)) {
  std::random_device random;
  id_ = std::uniform_int_distribution<std::int64_t>(1)(random);
}

BatchBuilder::Usage& BatchBuilder::UsageOf(std::int64_t time, const Account& account) {
  const auto [entry, is_new] =
      usage_.try_emplace({time - time % kMinute, account.job, account.user, account.binary});
  Usage& usage = entry->second;
  bytes_ += is_new ? 1000 : 0;
  usage.first_time = is_new ? time : std::min(usage.first_time, time);
  usage.last_time = std::max(usage.last_time, time);
  return usage;
}

void BatchBuilder::AddSample(std::int64_t time, const Account& account, std::uint32_t thread,
                             std::span<const Frame> frames, std::int64_t weight_us) {
  std::vector<std::int64_t> hashes;
  hashes.reserve(frames.size());
  for (const auto& [function, module] : frames) {
    hashes.push_back(
        HashOf(function.data(), function.size(), HashOf(module.data(), module.size())));
    const auto [entry, is_new] = functions_.try_emplace(hashes.back());
    if (!is_new) continue;
    entry->second = {std::string(function), std::string(module)};
    bytes_ += 100 + function.size();
  }
  const std::int64_t stack = HashOf(hashes.data(), hashes.size() * sizeof hashes[0]);
  if (stacks_.try_emplace(stack, hashes).second) bytes_ += 100 + 8 * hashes.size();

  Usage& usage = UsageOf(time, account);
  const bool in_mpi = std::ranges::any_of(frames, IsInMpi);
  const bool in_kernel = frames.back().function == kKernelFrame;
  ++usage.samples;
  usage.cpu_us += weight_us;
  usage.kernel_us += in_kernel ? weight_us : 0;
  usage.mpi_us += in_mpi ? weight_us : 0;
  usage.cores = std::max(usage.cores, account.cores);
  usage.nodes = std::max(usage.nodes, account.nodes);
  for (const int cpu : account.cpus) {
    if (std::ssize(usage.cpus) <= cpu) usage.cpus.resize(cpu + 1);
    usage.cpus[cpu] = true;
  }
  usage.by_stack[stack] += weight_us;
  usage.by_function[hashes.back()] += weight_us;
  if (!account.is_parallel) return;
  const Frame& last_user_frame = frames[frames.size() - (in_kernel && frames.size() > 1 ? 2 : 1)];
  auto& [all_us, work_us] = usage.by_thread[thread];
  all_us += weight_us;
  work_us += in_mpi || profile::IsOpenMpLibrary(last_user_frame.module) ? 0 : weight_us;
}

void BatchBuilder::AddCounts(std::int64_t time, const Account& account, const Counted& counted) {
  Counted& sum = UsageOf(time, account).counted;
  sum = {sum.cycles + counted.cycles, sum.instructions + counted.instructions,
         sum.flips + counted.flips, sum.flips_us + counted.flips_us};
}

// A thread with a tenth of the busiest one's time is a worker. The others are MPI's helpers.
Row BatchBuilder::RowOf(const Key& key, const Usage& usage, double scale) const {
  std::int64_t most_us = 0;
  for (const auto& [thread, times] : usage.by_thread) most_us = std::max(most_us, times.first);
  std::int64_t workers = 0;
  std::int64_t work_us = 0;
  std::int64_t most_work_us = 0;
  for (const auto& [thread, times] : usage.by_thread) {
    if (10 * times.first < most_us) continue;
    ++workers;
    work_us += times.second;
    most_work_us = std::max(most_work_us, times.second);
  }
  const auto& [time, job, user, binary] = key;
  Row row = {std::to_string(time), host_, job, user, binary};
  for (const std::int64_t number :
       {id_, usage.first_time, usage.last_time, usage.samples, Scaled(usage.cpu_us, scale),
        Scaled(usage.kernel_us, scale), Scaled(usage.mpi_us, scale),
        usage.cores > 0 ? usage.cores : std::ranges::count(usage.cpus, true), usage.nodes, workers,
        Scaled(work_us, scale), Scaled(most_work_us, scale)}) {
    row.push_back(std::to_string(number));
  }
  for (const double count :
       {usage.counted.cycles, usage.counted.instructions, usage.counted.flips}) {
    row.push_back(fmt::format("{:.0f}", count));
  }
  row.push_back(std::to_string(Scaled(usage.counted.flips_us, scale)));
  AppendArrays(usage.by_stack, scale, row);
  AppendArrays(usage.by_function, scale, row);
  row.push_back(ArrayText({id_}));
  return row;
}

Batch BatchBuilder::Build(double scale) const {
  Batch batch;
  for (const auto& [key, usage] : usage_) batch.usage.push_back(RowOf(key, usage, scale));
  for (const auto& [hash, frames] : stacks_)
    batch.stacks.push_back({std::to_string(hash), ArrayText(frames)});
  for (const auto& [hash, names] : functions_)
    batch.functions.push_back({std::to_string(hash), names[0], names[1]});
  return batch;
}

}  // namespace stallprof::fleet
