#include "sampler/files.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstring>

#include "sampler/calls.h"
#include "sampler/file_names.h"
#include "sampler/hash_index.h"
#include "sampler/thread.h"

namespace stallprof::sampler {
namespace {

constexpr std::size_t kEntries = 16384;  // Descriptors that are this far apart take turns.
constexpr std::size_t kMostNames = 32767;
constexpr std::size_t kMostProbes = 64;
constexpr std::uint64_t kIsRecorded = 1;

struct alignas(8) Entry {
  enum State : std::uint16_t { kEmpty, kAsking, kPlain, kNotable };

  std::int32_t descriptor;
  std::int16_t object;
  State state;
};

struct Tables {
  std::atomic<unsigned> highest;  // Of the descriptors that have had an entry.
  std::array<std::atomic<Entry>, kEntries> entries;
  std::array<std::atomic<std::uint64_t>, kMostNames> names;  // Hashes. An index is an object's id.
};

constinit std::atomic<Tables*> tables = nullptr;

bool IsCounting() { return IsSampling() && current_thread != nullptr; }

Tables* MapTables() {
  Tables* known = tables;
  if (known != nullptr) return known;
  auto* fresh = reinterpret_cast<Tables*>(MapMemory(sizeof(Tables)));
  if (fresh == nullptr || tables.compare_exchange_strong(known, fresh)) return fresh;
  Syscall(SYS_munmap, fresh, sizeof(Tables));
  return known;
}

std::atomic<Entry>& EntryOf(Tables& all, unsigned descriptor) {
  return all.entries[descriptor % kEntries];
}

void Put(Tables& all, Entry entry) {
  const auto descriptor = static_cast<unsigned>(entry.descriptor);
  unsigned highest = all.highest;
  while (highest < descriptor && !all.highest.compare_exchange_weak(highest, descriptor)) {
  }
  EntryOf(all, descriptor) = entry;
}

std::uint64_t HashName(std::string_view name) {
  std::uint64_t hash = name.size();
  for (std::size_t at = 0; at < name.size(); at += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, name.data() + at, std::min<std::size_t>(8, name.size() - at));
    hash = Mix(Mix(hash, word), 0);
  }
  return (hash | 2) & ~kIsRecorded;
}

// Nothing if the name cannot be recorded now.
std::optional<std::int32_t> Intern(Tables& all, std::string_view name) {
  const std::uint64_t hash = HashName(name);
  for (std::size_t probe = 0; probe < kMostProbes; ++probe) {
    const recording::ObjectRecord record{(hash % kMostNames + probe) % kMostNames};
    std::uint64_t held = 0;
    all.names[record.id].compare_exchange_strong(held, hash);
    if (held != 0 && (held & ~kIsRecorded) != hash) continue;
    if ((held & kIsRecorded) == 0) {
      const std::string_view body(reinterpret_cast<const char*>(&record), sizeof record);
      if (!WriteRecord(recording::ObjectRecord::kType, body, name)) return std::nullopt;
      all.names[record.id] = hash | kIsRecorded;
    }
    return static_cast<std::int32_t>(record.id);
  }
  return recording::kNoObject;
}

bool HoldsData(std::string_view name) {
  return name.starts_with('/') && !name.starts_with("/proc/") && !name.starts_with("/sys/") &&
         (!name.starts_with("/dev/") || name.starts_with("/dev/shm/"));
}

// The answer is kept unless the descriptor was closed or replaced meanwhile, or the caller is a
// child of vfork, which shares the table but not the descriptors.
template <typename... Peer>
[[gnu::noinline]] std::optional<File> Ask(int descriptor, Peer... peer) {
  Tables* all = descriptor >= 0 && IsCounting() ? MapTables() : nullptr;
  if (all == nullptr) return std::nullopt;
  const std::uint64_t began_ns = Now();
  Entry asking{descriptor, static_cast<std::int16_t>(current_thread->index), Entry::kAsking};
  Put(*all, asking);
  const FileName name(descriptor, peer...);
  if (name.text().empty()) return std::nullopt;
  const std::optional<std::int32_t> object = Intern(*all, name.text());
  const File file{object.value_or(recording::kNoObject), descriptor <= 2 || HoldsData(name.text())};
  if (object && !IsUnknownChild()) {
    EntryOf(*all, descriptor)
        .compare_exchange_strong(asking, {descriptor, static_cast<std::int16_t>(*object),
                                          file.is_notable ? Entry::kNotable : Entry::kPlain});
  }
  current_thread->own_time.AddWallTime(Now() - began_ns);
  return file;
}

}  // namespace

std::optional<File> KnownFileOf(int descriptor) {
  Tables* all = tables.load(std::memory_order_acquire);
  if (all == nullptr || !IsCounting()) return std::nullopt;
  const Entry entry = EntryOf(*all, descriptor).load(std::memory_order_relaxed);
  if (entry.descriptor != descriptor || entry.state < Entry::kPlain) return std::nullopt;
  return File{entry.object, entry.state == Entry::kNotable};
}

std::optional<File> FileOf(int descriptor) {
  const std::optional<File> known = KnownFileOf(descriptor);
  return known ? known : Ask(descriptor);
}

std::optional<File> FileOfNew(int descriptor) { return Ask(descriptor); }

std::optional<File> FileOfConnected(int descriptor, const sockaddr* peer, socklen_t peer_bytes) {
  return Ask(descriptor, peer, peer_bytes);
}

File UnopenedFile() {
  Tables* all = IsCounting() ? MapTables() : nullptr;
  return all == nullptr ? File{} : File{Intern(*all, "<not opened>").value_or(File{}.object)};
}

void NameAccepted(int descriptor, int listener) {
  ForgetDescriptor(descriptor);
  const std::optional<File> file = FileOf(listener);
  if (!file || IsUnknownChild()) return;
  Put(*tables, {descriptor, static_cast<std::int16_t>(file->object), Entry::kPlain});
}

void ForgetDescriptor(int descriptor) { ForgetDescriptors(descriptor, descriptor); }

void ForgetDescriptors(unsigned first, unsigned last) {
  Tables* all = tables.load(std::memory_order_acquire);
  if (all == nullptr) return;
  last = std::min(last, all->highest.load());
  for (unsigned i = 0; first + i <= last && i < kEntries; ++i) {
    std::atomic<Entry>& entry = EntryOf(*all, first + i);
    if (entry.load(std::memory_order_relaxed).state != Entry::kEmpty) entry = Entry{};
  }
}

// The tables stay mapped, for a hook that a signal handler forked in the middle of.
void ForgetParentFiles() {
  void* all = tables;
  if (all != nullptr && Syscall(SYS_madvise, all, sizeof(Tables), MADV_DONTNEED) != 0) {
    std::memset(all, 0, sizeof(Tables));
  }
}

}  // namespace stallprof::sampler
