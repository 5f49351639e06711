// The calls of <stallprof/stallprof.h>. The header finds them through confstr; they are exported by
// name too, for languages that look symbols up at run time.
#define STALLPROF_TABLE_ONLY_
#include <algorithm>
#include <atomic>
#include <cstring>
#include <string_view>

#include "api/stallprof/stallprof.h"
#include "sampler/calls.h"
#include "sampler/next.h"
#include "sampler/regions.h"
#include "sampler/system.h"
#include "sampler/thread.h"
#include "sampler/tracked_blocks.h"

namespace stallprof::sampler {
namespace {

constinit std::atomic<bool> launcher_is_stuck = false;

Regions* OwnRegions() {
  return IsSampling() && current_thread != nullptr ? Regions::Of(*current_thread) : nullptr;
}

void BeginRegion(const char* name, std::size_t length) {
  if (Regions* regions = OwnRegions()) regions->Begin(name, length);
}

void EndRegion(const char* name, std::size_t length) {
  if (Regions* regions = OwnRegions()) regions->End(name, length);
}

// A program can make these faster than the launcher takes them, so a full ring is waited for. If
// that is in vain once, it is never tried again.
template <typename Record>
void Annotate(const Record& record, std::string_view name) {
  constexpr std::uint64_t kPatienceNs = 500'000'000;
  RingAccess ring = RingAccess::ForHook();
  if (!ring) return;
  const auto write = [&] {
    return ring.Write(record, name, recording::RingWriter::Priority::kBulk);
  };
  if (write()) return;
  std::uint64_t patience_ns = launcher_is_stuck ? 0 : kPatienceNs;
  ring.AwaitRoom(patience_ns);
  if (write()) return;
  launcher_is_stuck = true;
  ring.CountLostAnnotation();
}

void NameData(const void* start, std::size_t bytes, const char* name, std::size_t length) {
  if (!IsSampling() || bytes == 0) return;
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  // If this is a block that was not tracked, its free must still end the name.
  if (process.config.track_heap && TrackedBlocks::CanHold(address)) tracked_blocks.Add(address);
  Annotate(recording::DataNameRecord{Now(), address, bytes}, NameOf(name, length));
}

void GiveValue(const char* name, std::size_t length, double value) {
  if (IsSampling() && !IsPaused())
    Annotate(recording::ValueRecord{Now(), value}, NameOf(name, length));
}

void SetPaused(int paused) {
  if (IsSampling()) process.segment->pause.Set(paused != 0, Now());
}

constexpr stallprof_table_ kTable{5, BeginRegion, EndRegion, NameData, GiveValue, SetPaused};
constexpr CallTable kCallTable{BeginCall,   CountTransfer, CountTransferOf, LinkCall,   EndCall,
                               EndCallWith, EndPoll,       IsInCall,        WriteRecord};

}  // namespace

STALLPROF_HOOK std::size_t confstr(int query, char* answer, std::size_t bytes) noexcept {
  const void* table = nullptr;
  if (query == STALLPROF_TABLE_QUERY_) table = &kTable;
  if (query == CallTable::kQuery) table = &kCallTable;
  if (table == nullptr || bytes != sizeof table) return Next().confstr(query, answer, bytes);
  std::memcpy(answer, &table, bytes);
  return bytes;
}

STALLPROF_HOOK void stallprof_region_begin(const char* name) {
  BeginRegion(name, STALLPROF_LONGEST_NAME);
}

STALLPROF_HOOK void stallprof_region_end(const char* name) {
  EndRegion(name, STALLPROF_LONGEST_NAME);
}

STALLPROF_HOOK void stallprof_name_data(const void* address, std::size_t size, const char* bucket) {
  NameData(address, size, bucket, STALLPROF_LONGEST_NAME);
}

STALLPROF_HOOK void stallprof_value(const char* name, double value) {
  GiveValue(name, STALLPROF_LONGEST_NAME, value);
}

STALLPROF_HOOK void stallprof_pause() { SetPaused(1); }
STALLPROF_HOOK void stallprof_resume() { SetPaused(0); }

}  // namespace stallprof::sampler
