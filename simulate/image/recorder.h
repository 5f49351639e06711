// Writes one image's recording.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "recording/file.h"
#include "simulate/image/thread.h"

namespace stallprof::simulate {

class Recorder {
 public:
  // A file that cannot be written is told to the board, once.
  Recorder(const Plan& plan, Board& board, const std::filesystem::path& launch_path,
           std::uint32_t pid, std::uint32_t parent_pid, std::uint32_t forked_from);

  std::uint32_t serial() const { return serial_; }

  // What is new or has changed. A thread's counts refer to it.
  void AddLists(const Code& code, const Callers& callers, DataList& data);
  // Takes the thread's counts out of it.
  void AddThread(Thread& thread, const std::string& name, bool has_ended);
  void AddEnd();
  void Flush();

 private:
  template <typename Record>
  void Add(const Record& record, std::string_view tail = {});
  // `count_of` gives that of an event's source.
  template <typename CountOf>
  void AddCounts(Place place, Frame frame, std::uint32_t data, CountOf count_of);
  void AddInstructions(const Tallies::Visit& visit);
  void AddAccesses(const Tallies::Row& row);
  void Fail(const absl::Status& status);

  const Plan& plan_;
  Board& board_;
  const std::uint32_t serial_;
  std::optional<recording::FileWriter> file_;
  std::string chunk_;
  std::string counts_;
  std::uint64_t now_ns_ = 0;
  std::optional<std::uint32_t> region_;  // Of the last mark.
  std::uint64_t streams_ = 0;
  std::size_t modules_ = 0;
  std::size_t callers_ = recording::CallerRecord::kRoots;
  std::size_t data_ = 1;
};

}  // namespace stallprof::simulate
