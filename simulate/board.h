// What the launcher and the simulators of a run, one for each program image, share in memory.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "recording/segment.h"
#include "simulate/rules/names.h"

namespace stallprof::simulate {

struct Board {
  recording::SegmentHeader header;  // For its pause switch and its serials.
  std::atomic<std::uint64_t> instructions;
  std::atomic<std::uint32_t> finishing;  // Simulators whose image has ended.
  std::atomic<NameSet> met;              // The names that the program has turned out to have.
  std::atomic<bool> has_failed;          // Valgrind could not run the program.
  int note_pipe;

  void Meet(NameSet names) {
    if ((names & ~met.load(std::memory_order_relaxed)) != 0) met |= names;
  }

  // For the profile. A warning is printed at once too; its second line is a remedy.
  void Note(const std::string& text) const { Send('n', text); }
  void Warn(const std::string& text) const { Send('w', text); }

 private:
  void Send(char kind, const std::string& text) const;
};

}  // namespace stallprof::simulate
