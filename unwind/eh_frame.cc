#include "unwind/eh_frame.h"

#include <cstring>

namespace stallprof::unwind {
namespace {

struct IndexEntry {
  std::int32_t start;  // Both are relative to the index.
  std::int32_t description;
};

struct Index {
  std::uint64_t frames = 0;
  std::uint64_t count = 0;
  const std::uint8_t* entries = nullptr;
};

Index ReadIndex(ByteRange bytes) {
  constexpr std::uint8_t kSigned4RelativeToIndex = 0x3b;  // The one form that linkers write.
  Cursor cursor(bytes);
  const std::uint8_t version = cursor.Byte();
  const std::uint8_t frames_encoding = cursor.Byte();
  const std::uint8_t count_encoding = cursor.Byte();
  if (version != 1 || cursor.Byte() != kSigned4RelativeToIndex) return {};
  Index index;
  index.frames = cursor.Encoded(frames_encoding);
  index.count = static_cast<std::uint32_t>(cursor.Encoded(count_encoding));
  index.entries = cursor.Bytes(index.count * sizeof(IndexEntry)).begin;
  return cursor.ok() ? index : Index{};
}

// The body of the entry at `address`, after its length.
ByteRange EntryAt(ByteRange frames, std::uint64_t address) {
  Cursor cursor(frames);
  cursor.Seek(address);
  return cursor.Bytes(cursor.Fixed<std::uint32_t>());
}

bool ReadSharedEntry(ByteRange entry, FrameDescription& found, bool& has_augmentation_data) {
  Cursor cursor(entry);
  if (cursor.Fixed<std::uint32_t>() != 0) return false;
  const std::uint8_t version = cursor.Byte();
  Cursor letters(cursor.rest());
  while (cursor.Byte() != 0) continue;
  found.code_alignment = cursor.Unsigned();
  found.data_alignment = cursor.Signed();
  found.return_register = version == 1 ? cursor.Byte() : cursor.Unsigned();
  found.pointer_encoding = 0;
  found.is_signal_frame = false;

  const std::uint8_t first_letter = letters.Byte();
  has_augmentation_data = first_letter == 'z';
  if (has_augmentation_data) {
    Cursor data(cursor.Bytes(cursor.Unsigned()));
    while (const std::uint8_t letter = letters.Byte()) {
      if (letter == 'R') found.pointer_encoding = data.Byte();
      if (letter == 'P') data.Encoded(data.Byte() & 0x0f);  // The personality routine.
      if (letter == 'L') data.Byte();
      if (letter == 'S') found.is_signal_frame = true;
    }
    if (!data.ok()) return false;
  } else if (first_letter != 0) {
    return false;
  }
  found.shared_program = cursor.rest();
  return cursor.ok() && (version == 1 || version == 3);
}

}  // namespace

std::uint64_t FramesAddress(ByteRange index) { return ReadIndex(index).frames; }

bool FindDescription(const UnwindTables& tables, std::uint64_t pc, FrameDescription& found) {
  const Index index = ReadIndex(tables.index);
  if (index.count == 0) return false;
  const auto base = reinterpret_cast<std::uint64_t>(tables.index.begin);
  const auto entry_at = [&index](std::uint64_t position) {
    IndexEntry entry{};
    std::memcpy(&entry, index.entries + position * sizeof entry, sizeof entry);
    return entry;
  };
  std::uint64_t low = 0;
  for (std::uint64_t high = index.count; high - low > 1;) {
    const std::uint64_t middle = low + (high - low) / 2;
    (base + entry_at(middle).start <= pc ? low : high) = middle;
  }

  Cursor cursor(EntryAt(tables.frames, base + entry_at(low).description));
  const std::uint64_t here = cursor.address();
  const std::uint64_t shared_address = here - cursor.Fixed<std::uint32_t>();
  bool has_augmentation_data = false;
  if (!cursor.ok() ||
      !ReadSharedEntry(EntryAt(tables.frames, shared_address), found, has_augmentation_data)) {
    return false;
  }
  found.start = cursor.Encoded(found.pointer_encoding);
  found.end = found.start + cursor.Encoded(found.pointer_encoding & 0x0f);
  if (has_augmentation_data) cursor.Bytes(cursor.Unsigned());
  found.program = cursor.rest();
  return cursor.ok() && found.start <= pc && pc < found.end;
}

}  // namespace stallprof::unwind
