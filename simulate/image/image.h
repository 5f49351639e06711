// One program image as the simulator follows it: its code, memory and threads, and the messages
// that change them.
#pragma once

#include <absl/container/btree_map.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "simulate/image/recorder.h"
#include "simulate/image/what_if.h"
#include "simulate/stream.h"

namespace stallprof::simulate {

class Image {
 public:
  Image(const Plan& run_plan, Board& run_board, std::filesystem::path launch_path);

  // False if it makes no sense. `hooks` gets the addresses that the tool must be told.
  bool Take(MessageType type, std::span<const std::uint64_t> words,
            std::vector<std::uint64_t>& hooks);

  // Records the counts so far, at ever longer intervals.
  void SaveIfDue();
  // A program that handles the signal was only trying the instruction out.
  void OnSignalHandled() { unknown_instruction_.clear(); }
  // In the simulator of a forked child, which must leave the parent's recording alone.
  void Abandon() {
    forked_from_ = recorder_ ? recorder_->serial() : 0;
    recorder_.reset();
  }
  // `is_whole` is false if the stream made no sense.
  void Finish(bool is_whole);

  const Plan& plan;
  Board& board;
  Code code{plan};
  Callers callers;
  DataList data{plan, board, code, callers};
  std::vector<WhatIf> what_ifs;
  Memory memory;
  Thread* thread = nullptr;  // That runs now.
  std::uint64_t pid = 0;

 private:
  void Start(std::uint64_t own_pid, std::uint64_t parent_pid);
  void SwitchThread(std::span<const std::uint64_t> words);
  void EndThread(std::uint64_t slot);
  void Map(std::span<const std::uint64_t> words, const std::string& path,
           std::vector<std::uint64_t>& hooks);
  void Request(MessageType type, binary::AddressRange range, const std::string& name);
  void ExplainUnknownInstruction(std::uint64_t address, std::span<const std::uint8_t> bytes);
  std::string ProgramName() const;

  const std::filesystem::path launch_path_;
  std::optional<Recorder> recorder_;
  std::vector<Hierarchy> shared_caches_;
  absl::btree_map<std::uint64_t, std::unique_ptr<Thread>> threads_;  // By slot.
  std::uint32_t forked_from_ = 0;
  std::uint32_t last_region_ = 0;
  std::uint64_t start_ns_ = 0;
  std::uint64_t due_ns_ = 0;
  bool has_ended_ = false;
  std::string unknown_instruction_;  // The last, as a message.
};

}  // namespace stallprof::simulate
