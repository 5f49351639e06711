// Moves records from the rings to one recording for each program image.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collect/clocks.h"
#include "collect/run_queues.h"
#include "collect/shared_segment.h"
#include "recording/file.h"
#include "recording/launch.h"

namespace stallprof::collect {

class Drainer {
 public:
  // `start` is from before the program started.
  Drainer(const SharedSegment& segment, std::filesystem::path launch_path,
          const recording::ClockRecord& start);

  // Empties every ring, ends the recordings of images that are gone, and frees their rings. It
  // goes on emptying the rings when the disk is full.
  void Drain();
  // The same, but it may keep records back for the next Drain: larger chunks pack better.
  void MakeRoom();

  bool ProcessesRemain() const;
  // Whether a program that was just spawned may still be on its way to the segment.
  bool ImageIsExpected() const;

  // Ends the recordings of processes in other PID namespaces, once nothing is attached.
  void EndAll();

  // Adds what could not be recorded.
  void Describe(recording::Outcome& outcome) const;

 private:
  struct Ring {
    std::size_t index;
    recording::RingReader reader;
    std::string board;  // As it was last recorded.
    bool damaged = false;
  };

  struct Image {
    std::uint32_t pid = 0;
    std::optional<std::uint64_t> start_ticks;
    std::vector<Ring> rings;
    std::string chunk;  // Not yet written.
    std::optional<recording::FileWriter> file;
    RunQueues queues;
    bool write_failed = false;
    bool ended = false;
  };

  void FindNewRings();
  void MarkEndedImages();
  void DrainRing(std::uint32_t serial, Ring& ring, bool with_board, std::string& chunk);
  void Write(std::uint32_t serial, Image& image);
  void DrainImages(bool may_keep);

  const SharedSegment& segment_;
  recording::ClockRecord start_;
  std::filesystem::path launch_path_;
  std::vector<bool> ring_is_known_;
  std::map<std::uint32_t, Image> images_;  // By serial.
  std::uint64_t unwritten_samples_ = 0;
  std::string write_error_;
};

}  // namespace stallprof::collect
