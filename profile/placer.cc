#include "profile/placer.h"

#include <algorithm>
#include <set>

#include "profile/field_table.h"

namespace stallprof::profile {
namespace {

using binary::RecoveredAccess;
using Kind = RecoveredAccess::Kind;

// A site belongs to a mixture if it lies around this share of an instruction's samples.
constexpr double kMixtureShare = 0.15;

// Fields cost an analysis of the code, which a bucket with hardly any samples is not worth.
constexpr std::size_t kLeastFieldSamples = 3;
constexpr std::size_t kMostFieldBuckets = 1000;

// What code finds at the thread pointer itself, such as the stack guard.
constexpr std::uint64_t kThreadHeaderBytes = 128;

}  // namespace

Placer::Placer(const recording::Launch& launch, const ProcessLog& log, const ModuleMap& modules,
               Heap& heap, ThreadMemory& threads, CodeTable& code, BucketTable& buckets)
    : modules_(modules),
      heap_(heap),
      threads_(threads),
      code_(code),
      buckets_(buckets),
      page_bytes_(launch.page_bytes) {
  for (const LoggedThread& thread : log.threads) {
    const StackUse use{thread.start.stack_low, thread.start.time_ns,
                       thread.ended ? thread.last_seen_ns : log.last_seen_ns};
    StackUse& known = stacks_.try_emplace(thread.start.stack_high, use).first->second;
    known = {use.low, std::min(known.first_ns, use.first_ns), std::max(known.last_ns, use.last_ns)};
  }
  for (const auto& [bucket, peak] : heap.peaks()) {
    if (bucket != KeyOf(kUnplaced)) bytes_[bucket] = peak.spread_bytes;
  }
}

void ThreadMemory::Observe(const recording::DecodedSample& recorded, PendingSample& pending) {
  large_frames.Observe(recorded, pending.thread);
  if (recorded.storage == nullptr || !pending.access) return;
  storage.try_emplace(pending.thread, *recorded.storage);
  RecoveredAccess& access = *pending.access;
  if (access.kind == Kind::kThreadLocal && access.address != 0) {
    access.kind = Kind::kExact;
    access.address += recorded.storage->thread_pointer;
  }
}

// Each stack has a core's cache to itself, so the deepest one is the size that the filter needs.
bool Placer::LocateStack(std::uint64_t address, std::uint64_t time_ns) {
  const auto above = stacks_.upper_bound(address);
  if (above == stacks_.end() || address < above->second.low || time_ns < above->second.first_ns ||
      time_ns > above->second.last_ns) {
    return false;
  }
  double& bytes = bytes_[KeyOf(kStack)];
  bytes = std::max(bytes, static_cast<double>(above->first - address));
  return true;
}

std::optional<Placer::Placement> Placer::LocateInFrame(std::uint64_t address,
                                                       const PendingSample& pending) {
  const std::optional<LargeFrames::Found> found =
      threads_.large_frames.Holding(address, pending.thread, pending.recorded_ns);
  if (!found) return std::nullopt;
  const recording::LargeFrame& frame = found->frame;
  const CodeAddress at = modules_.Translate(frame.frame);
  binary::Binary* file = code_.BinaryOf(at.module);
  if (file == nullptr) return std::nullopt;
  const std::optional<binary::SourceVariable> variable =
      file->data().LocalAt({at.address, frame.stack_pointer, frame.frame_pointer, frame.end},
                           address, recording::kLargeFrameBytes);
  const binary::AddressRange whole{frame.stack_pointer, frame.end};
  const bool is_sized = variable && variable->range.end != 0;
  const binary::AddressRange range = is_sized ? variable->range : whole;
  Placement placement{buckets_.ForStackVariable(at, variable.value_or(binary::SourceVariable{}))};
  if (is_sized) placement.start = range.start;
  placement.estimated = found->is_inferred;
  double& bytes = bytes_[placement.bucket];
  bytes = std::max(bytes, static_cast<double>(range.end - range.start));
  return placement;
}

// `bias` is what the symbol's addresses count from.
Placer::Placement Placer::InVariable(Id module, const binary::Variable& symbol,
                                     std::uint64_t address, std::uint64_t bias,
                                     bool is_thread_local, const PendingSample& pending) {
  const std::uint64_t user = pending.module == module ? pending.access->instruction : 0;
  const binary::SourceVariable& source =
      code_.BinaryOf(module)->data().VariableIn(symbol, address - bias, is_thread_local, user);
  const BucketKey bucket = buckets_.ForVariable(module, symbol, source, is_thread_local);
  bytes_[bucket] = static_cast<double>(source.range.end - source.range.start);
  return {bucket, source.range.start + bias};
}

std::optional<Placer::Placement> Placer::LocateStatic(std::uint64_t address,
                                                      const PendingSample& pending) {
  const ModuleMap::Loaded* loaded = modules_.Holding(address, pending.recorded_ns);
  if (loaded == nullptr) return std::nullopt;
  const binary::Binary* file = code_.BinaryOf(loaded->module);
  const std::optional<binary::Variable> symbol =
      file == nullptr ? std::nullopt : file->VariableAt(address - loaded->record.bias);
  if (!symbol) return Placement{};
  return InVariable(loaded->module, *symbol, address, loaded->record.bias, false, pending);
}

std::optional<Placer::Placement> Placer::LocateThreadLocal(std::uint64_t address,
                                                           const PendingSample& pending) {
  const auto own = threads_.storage.find(pending.thread);
  if (own == threads_.storage.end()) return std::nullopt;
  for (const recording::ThreadBlock& block : own->second.blocks) {
    const std::uint64_t start = own->second.thread_pointer + block.offset;
    if (address - start >= block.bytes) continue;
    const Id module =
        modules_.Translate(recording::MakeFrame(static_cast<std::uint32_t>(block.module), 0))
            .module;
    const binary::Binary* file = code_.BinaryOf(module);
    const std::optional<binary::Variable> symbol =
        file == nullptr ? std::nullopt : file->ThreadVariableAt(address - start);
    if (!symbol) return Placement{KeyOf(kThreadLocal)};
    return InVariable(module, *symbol, address, start, true, pending);
  }
  if (address - own->second.thread_pointer >= kThreadHeaderBytes) return std::nullopt;
  return Placement{KeyOf(kThreadLocal)};
}

Placer::Placement Placer::Locate(std::uint64_t address, const PendingSample& pending) {
  if (const Block* named = heap_.NameAt(address)) return {named->bucket, named->address};
  // These may lie in a stack that the program allocated.
  if (const auto variable = LocateThreadLocal(address, pending)) return *variable;
  if (const Block* block = heap_.BlockAt(address)) {
    return {block->bucket, block->address, false, block->StandsForOthers(), {}, block->bytes};
  }
  const Block* mapping = heap_.MappingAt(address);
  if (mapping == nullptr) {
    if (const auto variable = LocateInFrame(address, pending)) return *variable;
    if (LocateStack(address, pending.recorded_ns)) return {KeyOf(kStack)};
    if (const auto variable = LocateStatic(address, pending)) return *variable;
  }
  if (pending.in_allocator) {
    // calloc and realloc fill a block before it is tracked, and malloc's header before a block is
    // what first touches that block's first page.
    const Block* next = heap_.NextBlockOf(pending.stream);
    if (next != nullptr && next->Holds(address)) return {next->bucket, next->address};
    const bool shares_page =
        next != nullptr && address / page_bytes_ == next->address / page_bytes_;
    return {shares_page && pending.address_is_measured ? next->bucket : KeyOf(kAllocator)};
  }
  if (const Block* block = heap_.RecentBlockAt(address)) return {block->bucket, std::nullopt, true};
  if (std::optional<Surroundings> around = heap_.SurroundingsOf(address)) {
    return {around->nearest, std::nullopt, true, false, std::move(around->mixed)};
  }
  return mapping == nullptr ? Placement{} : Placement{mapping->bucket, mapping->address};
}

double Placer::BytesOf(BucketKey bucket) const {
  const auto known = bytes_.find(bucket);
  return known == bytes_.end() ? 0 : known->second;
}

Placer::Placement Placer::Locate(PendingSample& pending) {
  RecoveredAccess& access = *pending.access;
  if (access.kind == Kind::kThreadLocal) return {KeyOf(kThreadLocal)};
  heap_.MoveTo(pending.recorded_ns);
  Placement first = Locate(access.address, pending);
  if (access.kind == Kind::kExact) return first;
  Placement second = Locate(access.other, pending);
  const bool first_is_guess = first.bucket == KeyOf(kUnplaced) || (first.estimated && second.start);
  // A string instruction is charged to the larger of its two structures.
  const bool takes_second = access.kind == Kind::kEither
                                ? BytesOf(second.bucket) > BytesOf(first.bucket)
                                : first_is_guess;
  // What was taken for a base may have been an offset.
  if (access.kind == Kind::kNearby && takes_second && second.bucket == KeyOf(kUnplaced)) {
    return {KeyOf(kLostAddress)};
  }
  if (takes_second) access.address = access.other;
  if (access.kind == Kind::kEither) access.kind = Kind::kExact;
  return takes_second ? second : first;
}

// One sample's surroundings may miss a site by chance, or touch one at a border. Over all samples
// of an instruction it shows which sites really lie mixed.
void Placer::ResolveMixtures(std::span<PendingSample> batch,
                             const std::vector<Placement>& placements) {
  struct Evidence {
    double samples = 0;
    std::map<BucketKey, double> around;
    std::optional<BucketKey> resolved;
  };
  absl::flat_hash_map<std::pair<std::uint64_t, BucketKey>, Evidence> evidence;
  absl::flat_hash_map<std::uint64_t, std::set<BucketKey>> proven;  // By hits on tracked blocks.
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (placements[i].hit_witness) proven[batch[i].InstructionKey()].insert(placements[i].bucket);
    for (const BucketKey site : placements[i].mixed) {
      Evidence& of_site = evidence[{batch[i].InstructionKey(), site}];
      ++of_site.samples;
      for (const BucketKey other : placements[i].mixed) ++of_site.around[other];
    }
  }
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (placements[i].mixed.empty()) continue;
    const std::uint64_t instruction = batch[i].InstructionKey();
    Evidence& of_site = evidence[{instruction, placements[i].bucket}];
    if (!of_site.resolved) {
      std::vector<BucketKey> members;
      double bytes = 0;
      for (const auto& [site, samples] : of_site.around) {
        // A site that the instruction is known to use, and never near one of these, is elsewhere.
        const bool is_rare_but_used = proven[instruction].contains(site) &&
                                      !proven[instruction].contains(placements[i].bucket);
        if (samples < kMixtureShare * of_site.samples && !is_rare_but_used) continue;
        members.push_back(site);
        bytes += BytesOf(site);
      }
      of_site.resolved = buckets_.ForMixture(members);
      if (members.size() > 1)
        bytes_[*of_site.resolved] = std::max(bytes, BytesOf(*of_site.resolved));
    }
    batch[i].bucket = *of_site.resolved;
  }
}

void Placer::FindFields(std::span<PendingSample> batch, const std::vector<Placement>& placements) {
  absl::btree_map<BucketKey, std::vector<FieldTable::Use>> by_bucket;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (!batch[i].access || batch[i].bucket < KeyOf(kFixedBucketCount)) continue;
    by_bucket[batch[i].bucket].push_back({&batch[i], placements[i].block_bytes});
    buckets_.variables().NoteAccess(batch[i].bucket, static_cast<Id>(batch[i].sample.path));
  }
  for (const auto& [bucket, uses] : by_bucket) {
    if (uses.size() < std::max(kLeastFieldSamples, batch.size() / kMostFieldBuckets)) continue;
    const auto peak = heap_.peaks().find(bucket);
    buckets_.fields().Assign(uses, peak == heap_.peaks().end() ? BucketSize{} : peak->second.size);
  }
}

void Placer::Place(std::span<PendingSample> batch) {
  threads_.large_frames.Sort();
  std::vector<Placement> placements(batch.size());
  for (std::size_t i = 0; i < batch.size(); ++i) {
    PendingSample& pending = batch[i];
    if (!pending.access) continue;
    const Placement& placement = placements[i] = Locate(pending);
    Sample& sample = pending.sample;
    pending.bucket = placement.bucket;
    sample.access_address = static_cast<std::int64_t>(pending.access->instruction);
    if (placement.estimated) sample.flags |= Sample::kEstimatedBucket;
    if (placement.start && pending.access->kind == Kind::kExact) {
      sample.flags |= Sample::kHasOffset;
      sample.offset = static_cast<std::int64_t>(pending.access->address - *placement.start);
    }
  }
  ResolveMixtures(batch, placements);
  for (PendingSample& pending : batch) pending.sample.bucket = buckets_.Use(pending.bucket);
  FindFields(batch, placements);
  threads_.large_frames.ForgetOld();
}

}  // namespace stallprof::profile
