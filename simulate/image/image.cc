#include "simulate/image/image.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>

#include "collect/clocks.h"

namespace stallprof::simulate {
namespace {

constexpr std::uint64_t kFirstSaveNs = 10'000'000'000;
// Each costs about a kilobyte here, and as much in the profile.
constexpr std::size_t kMostVisits = 100'000;

// Before a message's text.
std::size_t WordsOf(MessageType type) {
  switch (type) {
    case kThreadMessage:
      return 5;
    case kMapMessage:
      return 4;
    case kUnknownInstructionMessage:
      return 3;
    case kThreadEndMessage:
      return 1;
    case kSegmentMessage:
    case kExecMessage:
    case kEndMessage:
      return 0;
    default:
      return 2;
  }
}

// With the EVEX prefix, or one of the instructions for its mask registers, which have a VEX prefix.
bool IsAvx512(std::span<const std::uint8_t> bytes) {
  while (bytes.size() > 4 && (bytes[0] == 0x64 || bytes[0] == 0x67)) bytes = bytes.subspan(1);
  if (bytes[0] != 0xc4 && bytes[0] != 0xc5) return bytes[0] == 0x62;
  const int map = bytes[0] == 0xc5 ? 1 : bytes[1] & 0x1f;
  const int opcode = bytes[bytes[0] == 0xc5 ? 2 : 3];
  if (map == 3) return opcode >= 0x30 && opcode <= 0x33;
  return map == 1 && ((opcode >= 0x41 && opcode <= 0x4b) || (opcode >= 0x90 && opcode <= 0x99));
}

}  // namespace

Image::Image(const Plan& run_plan, Board& run_board, std::filesystem::path launch_path)
    : plan(run_plan),
      board(run_board),
      memory(code, data, /*needs_types=*/plan.names.OfKind(Name::Kind::kData) != 0,
             [this](std::uint32_t id, const Block& block, bool is_new) {
               for (WhatIf& what_if : what_ifs) {
                 is_new ? what_if.Begin(id, block, data[block.data]) : what_if.End(id);
               }
             }),
      launch_path_(std::move(launch_path)) {
  what_ifs.reserve(plan.what_ifs.size());
  for (std::size_t number = 0; number <= plan.what_ifs.size(); ++number) {
    shared_caches_.emplace_back(plan.MachineOf(number), nullptr);
    if (number != 0) what_ifs.emplace_back(plan, number, board);
  }
}

// After a fork, only the thread that called it is left, with nothing counted.
void Image::Start(std::uint64_t own_pid, std::uint64_t parent_pid) {
  pid = own_pid;
  recorder_.emplace(plan, board, launch_path_, pid, parent_pid, forked_from_);
  start_ns_ = collect::MonotonicNow();
  due_ns_ = start_ns_ + kFirstSaveNs;
  absl::erase_if(threads_, [this](const auto& entry) { return entry.second.get() != thread; });
  if (thread == nullptr) return;
  thread->tallies.Clear();
  thread->tid = pid;
  thread->start_ns = start_ns_;
  thread->stream = 0;
  for (Regions::Region& region : thread->regions.all()) region.record.count = 0;
}

void Image::SwitchThread(std::span<const std::uint64_t> words) {
  std::unique_ptr<Thread>& own = threads_[words[0]];
  const bool is_new = own == nullptr;
  if (is_new) {
    own = std::make_unique<Thread>(shared_caches_.size());
    own->tid = words[1];
    own->start_ns = collect::MonotonicNow();
    own->stack = {words[2], words[3]};
    for (std::size_t number = 0; number < shared_caches_.size(); ++number) {
      own->caches.emplace_back(plan.MachineOf(number), &shared_caches_[number]);
    }
  }
  thread = own.get();
  if (std::exchange(thread->thread_pointer, words[4]) != words[4] || is_new) {
    memory.AddThread(thread->stack, thread->thread_pointer);
  }
}

std::string Image::ProgramName() const {
  for (const profile::LoggedModule& module : code.modules()) {
    if (module.record.role != recording::ModuleRecord::kProgram) continue;
    return std::filesystem::path(module.path).filename();
  }
  return {};
}

void Image::EndThread(std::uint64_t slot) {
  const auto ended = threads_.find(slot);
  if (ended == threads_.end()) return;
  Thread& own = *ended->second;
  recorder_->AddLists(code, callers, data);
  recorder_->AddThread(own, ProgramName(), /*has_ended=*/true);
  own.calls.EndUpTo(~std::uint64_t{0}, [this](const CallStack::Call& call) {
    if (call.is_large) memory.RemoveFrame(call.stack_pointer + sizeof call.stack_pointer);
  });
  memory.RemoveThread(own.stack, own.thread_pointer);
  if (thread == &own) thread = nullptr;
  threads_.erase(ended);
}

void Image::Map(std::span<const std::uint64_t> words, const std::string& path,
                std::vector<std::uint64_t>& hooks) {
  const binary::AddressRange range{words[0], words[0] + words[1]};
  const bool is_own = thread != nullptr && thread->allocation.allocator == Allocator::kNone;
  memory.Map(range, path, is_own ? std::optional(thread->calls.top().path) : std::nullopt);
  if (words[3] == 0) return;
  if (const auto* module = code.Load(path, range, words[2], hooks)) {
    memory.Forget({module->first, module->second.end});
  }
}

void Image::Request(MessageType type, binary::AddressRange range, const std::string& name) {
  if (type == kRegionBeginMessage) {
    thread->regions.Begin(name, plan.names, last_region_);
    board.Meet(thread->regions.current().names);
  } else if (type == kRegionEndMessage) {
    thread->regions.End(name);
  } else if (type == kNameDataMessage) {
    memory.NameRange(range, name);
  } else {
    board.header.pause.Set(range.end != 0, collect::MonotonicNow());
  }
}

void Image::ExplainUnknownInstruction(std::uint64_t address, std::span<const std::uint8_t> bytes) {
  const bool is_meant = bytes[0] == 0x0f && (bytes[1] == 0x0b || bytes[1] == 0xb9);  // ud2, ud1
  if (is_meant) return;
  const std::string place = PlaceText(code.SourceOf(code.FrameAt(address)).front().source);
  unknown_instruction_ =
      IsAvx512(bytes)
          ? fmt::format(
                "{} was stopped at an AVX-512 instruction in {}, which Valgrind cannot run.\nBuild "
                "it without AVX-512: add -mno-avx512f, or use -march=x86-64-v3 in place of "
                "-march=native.",
                ProgramName(), place)
          : fmt::format(
                "{} was stopped in {}, at an instruction that Valgrind cannot run ({:02x}).\nBuild "
                "it for an older CPU, as with -march=x86-64-v3.",
                ProgramName(), place, fmt::join(bytes.first(6), " "));
}

bool Image::Take(MessageType type, std::span<const std::uint64_t> words,
                 std::vector<std::uint64_t>& hooks) {
  if (words.size() < WordsOf(type) || (!recorder_ && type != kStartMessage)) return false;
  const auto text = [&] {
    const auto* start = reinterpret_cast<const char*>(words.data() + WordsOf(type));
    return std::string(start, strnlen(start, 8 * (words.size() - WordsOf(type))));
  };
  has_ended_ = type == kExecMessage || type == kEndMessage;
  switch (type) {
    case kStartMessage:
      Start(words[0], words[1]);
      return true;
    case kSegmentMessage:
      return code.Describe(words);
    case kThreadMessage:
      SwitchThread(words);
      return true;
    case kThreadEndMessage:
      EndThread(words[0]);
      return true;
    case kMapMessage:
      Map(words, text(), hooks);
      return true;
    case kUnmapMessage:
      memory.Unmap({words[0], words[0] + words[1]});
      code.Unload({words[0], words[0] + words[1]});
      return true;
    case kUnknownInstructionMessage:
      ExplainUnknownInstruction(words[0], {reinterpret_cast<const std::uint8_t*>(&words[1]), 16});
      return true;
    case kRegionBeginMessage:
    case kRegionEndMessage:
    case kNameDataMessage:
    case kPauseMessage:
      if (thread != nullptr) Request(type, {words[0], words[0] + words[1]}, text());
      return thread != nullptr;
    default:
      return has_ended_;
  }
}

void Image::SaveIfDue() {
  std::size_t visits = 0;
  for (const auto& [slot, own] : threads_) visits += own->tallies.visits().size();
  if (visits > kMostVisits && !callers.is_full()) {
    callers.StopGrowing();
    board.Note("There were too many call paths to keep, so the later ones are <truncated>.");
  }
  const std::uint64_t now_ns = collect::MonotonicNow();
  if (!recorder_ || now_ns < due_ns_) return;
  due_ns_ = now_ns + (now_ns - start_ns_);
  recorder_->AddLists(code, callers, data);
  for (const auto& [slot, own] : threads_) {
    recorder_->AddThread(*own, ProgramName(), /*has_ended=*/false);
  }
  recorder_->Flush();
}

void Image::Finish(bool is_whole) {
  if (!recorder_) return;
  while (!threads_.empty()) EndThread(threads_.begin()->first);
  recorder_->AddEnd();
  recorder_->Flush();
  if (!is_whole) {
    board.Warn(
        fmt::format("the counts of {} stop early: it overwrote the simulator's buffer.\nLook "
                    "for a wild pointer.",
                    ProgramName()));
  } else if (!has_ended_) {
    board.Note(fmt::format("{} was killed, so its last few thousand accesses are not counted.",
                           ProgramName()));
  }
  if (unknown_instruction_.empty()) return;
  board.has_failed = true;
  board.Warn(unknown_instruction_);
}

}  // namespace stallprof::simulate
