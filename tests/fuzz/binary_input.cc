// What the kernel, perf, a compiler or a wild program wrote.
#include <memory>
#include <vector>

#include "collect/drainer.h"
#include "collect/perf_data/importer.h"
#include "events/perf_record.h"
#include "events/spe.h"
#include "fleet/batch.h"
#include "recording/packing.h"
#include "tests/fuzz/targets.h"
#include "unwind/walker.h"

namespace stallprof::fuzz {
namespace {

// A process whose every word, and whose one module's tables, come from the input.
struct MadeUpProcess {
  bool Read(std::uint64_t address, std::uint64_t& word) {
    const auto offset = address % bytes.size();
    word = Choices{{reinterpret_cast<const char*>(&bytes[offset]), bytes.size() - offset}}
               .Take<std::uint64_t>();
    return ++reads < 500;
  }
  const unwind::CodeModule* Find(std::uint64_t /*pc*/) { return ++finds < 200 ? &module : nullptr; }
  std::uint64_t InTables(const unwind::CodeModule& /*module*/, std::uint64_t pc) const {
    return reinterpret_cast<std::uintptr_t>(bytes.data()) + pc % 0x10000;
  }
  void Clear() { frames = 0; }
  void Add(const unwind::CodeModule* /*module*/, std::uint64_t /*pc*/) { ++frames; }

  std::vector<std::uint8_t> bytes;
  unwind::CodeModule module{};
  int reads = 0;
  int finds = 0;
  std::size_t frames = 0;
};

}  // namespace

absl::Status PerfData(std::string_view input) {
  const std::filesystem::path directory = EmptyDirectory();
  const auto imported =
      collect::perf_data::Import({WriteWhole(directory / "perf.data", input), directory / "run"},
                                 [](std::optional<double>) { return true; });
  if (imported.ok()) return BuildAndUse(directory / "run", /*with_filter=*/false);
  if (exists(directory / "run")) return absl::InternalError("a failed import left files");
  return Explained(imported.status());
}

absl::Status Packets(std::string_view input) {
  Choices choices{input};
  const auto from = choices.Take<std::uint64_t>();
  std::vector<std::uint8_t> circle(choices.rest.begin(), choices.rest.end());
  circle.resize(std::bit_ceil(circle.size()));
  events::SpeReader reader(circle, from, from + choices.rest.size());
  for (std::size_t count = 1; const auto record = reader.Next(); ++count) {
    record->DataSource(/*is_neoverse=*/count % 2 == 0);
    if (count > circle.size()) return absl::InternalError("more SPE records than bytes");
  }

  perf_event_attr attributes{};
  attributes.sample_type = from;
  attributes.read_format = choices.Take<std::uint8_t>();
  attributes.branch_sample_type = choices.Take<std::uint32_t>();
  attributes.sample_regs_user = choices.Take<std::uint32_t>();
  std::vector<std::uint64_t> body(choices.rest.size() / 8);
  for (std::uint64_t& word : body) word = choices.Take<std::uint64_t>();
  if (events::PerfSample sample; events::DecodePerfSample(attributes, body, sample)) {
    for (std::size_t member = 0; member < sample.counts.size; ++member) {
      sample.id += sample.counts.Value(member) + sample.counts.Id(member);
    }
  }

  constexpr std::size_t kMostBytes = 1 << 16;
  std::string records;
  if (recording::Unpack(input, kMostBytes, records) && records.size() > kMostBytes) {
    return absl::InternalError("unpacked past the limit");
  }
  if (!recording::Unpack(recording::Pack(input), input.size(), records) || records != input) {
    return absl::InternalError("packed bytes did not come back");
  }
  fleet::Batch::Unpack(std::string(input)).IgnoreError();
  return absl::OkStatus();
}

// The input is a place in the code, and then .eh_frame_hdr with .eh_frame after it.
absl::Status EhFrame(std::string_view input) {
  Choices choices{input};
  unwind::WalkWorkspace space{};
  space.start.pc = choices.Take<std::uint16_t>();
  for (std::size_t i = 0; i < unwind::kRegisterCount; ++i) space.start.Set(i, 8 * i);
  if (choices.rest.empty()) return absl::OkStatus();
  MadeUpProcess process{{choices.rest.begin(), choices.rest.end()}};
  const unwind::ByteRange all{process.bytes.data(), process.bytes.data() + process.bytes.size()};
  process.module = {.id = 1, .tables = {all, all}};
  unwind::FramesAddress(all);
  const auto cache = std::make_unique<unwind::RuleCache>();
  unwind::Walker(process, process, process, *cache, space).Walk();
  return process.frames > 0 ? absl::OkStatus() : absl::InternalError("the leaf is missing");
}

// The input is a list of stores into the shared memory, with the launcher's turns between them.
absl::Status OverwrittenRing(std::string_view input) {
  constexpr std::size_t kRings = 4;
  constexpr std::size_t kRingBytes = 1024;
  const auto segment =
      collect::SharedSegment::Create({.ring_bytes = kRingBytes, .ring_count = kRings});
  if (!segment.ok()) return segment.status();
  recording::SegmentHeader& header = (*segment)->header();
  char* const memory = reinterpret_cast<char*>(&header);
  header.rings_in_use = kRings;
  header.rings[0].owner = recording::MakeRingOwner(1, 0);
  const std::filesystem::path directory = EmptyDirectory();
  collect::Drainer drainer(**segment, directory / "rank0.launch", {});
  const std::array<std::span<char>, 3> parts{
      {{memory + offsetof(recording::SegmentHeader, wake), 128},
       {reinterpret_cast<char*>(header.rings.data()), kRings * sizeof header.rings[0]},
       {memory + recording::kSegmentHeaderBytes, kRings * kRingBytes}}};
  for (Choices choices{input}; !choices.rest.empty();) {
    const std::size_t action = choices.Take<std::uint8_t>() % 5;
    if (action >= parts.size()) {
      action == 3 ? drainer.Drain() : drainer.MakeRoom();
      continue;
    }
    char* const place = &parts[action][4 * choices.Below(parts[action].size() / 4)];
    const auto value = static_cast<std::uint32_t>(choices.Number());
    std::memcpy(place, &value, sizeof value);
    // An owner is never a process of this machine, which the launcher would look at.
    for (std::size_t i = 0; i < kRings; ++i) {
      if (header.rings[i].owner % (std::uint64_t{1} << 32) != 0) header.rings[i].owner |= 1 << 30;
    }
  }
  drainer.EndAll();
  for (const auto& file : std::filesystem::directory_iterator(directory)) {
    bool is_framed = true;
    const auto end = recording::ReadChunks(file, [&is_framed](std::string_view chunk) {
      return is_framed = recording::ForEachRecord(chunk, [](auto, auto) {});
    });
    if (!is_framed || end.value_or(recording::FileEnd::kDamaged) != recording::FileEnd::kWhole) {
      return absl::InternalError("the launcher wrote a recording that is not whole");
    }
  }
  return absl::OkStatus();
}

}  // namespace stallprof::fuzz
