// Finds the call frame information for an address in a loaded module's .eh_frame.
#pragma once

#include <cstdint>

#include "unwind/cursor.h"

namespace stallprof::unwind {

// No read goes outside these ranges, whatever the tables say.
struct UnwindTables {
  ByteRange index;   // .eh_frame_hdr
  ByteRange frames;  // Readable memory that holds all of .eh_frame.
};

// One function's entry (FDE), with what it takes from the entry that it shares with others (CIE).
struct FrameDescription {
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t code_alignment;
  std::int64_t data_alignment;
  std::uint64_t return_register;
  std::uint8_t pointer_encoding;
  bool is_signal_frame;
  ByteRange shared_program;
  ByteRange program;
};

// Where an index says that .eh_frame starts, or 0.
std::uint64_t FramesAddress(ByteRange index);

bool FindDescription(const UnwindTables& tables, std::uint64_t pc, FrameDescription& found);

}  // namespace stallprof::unwind
