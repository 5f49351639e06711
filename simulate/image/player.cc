#include "simulate/image/player.h"

#include <algorithm>

namespace stallprof::simulate {
namespace {

// What a call pushes.
constexpr std::uint64_t kReturnAddressBytes = 8;

// Which levels an access reached and missed, from their sums before and after it.
void FindLevels(const Machine& machine, const Traffic& before, const Traffic& after,
                Operation& operation) {
  for (std::size_t level = 0; level < kLevelNames.size(); ++level) {
    const bool sees_all = operation.reached == 0 || level == kTlb;
    if (machine.levels[level] &&
        (sees_all || after.levels[level].accesses != before.levels[level].accesses)) {
      operation.reached |= 1U << level;
    }
    if (after.levels[level].misses != before.levels[level].misses) operation.missed |= 1U << level;
  }
}

}  // namespace

Player::Player(Image& image)
    : image_(image),
      plan_(image.plan),
      probes_(plan_.probes),
      actions_(plan_, image.code, image.callers),
      uncounted_(1 + plan_.what_ifs.size()) {}

void Player::Probe(const Operation& operation, Frame frame, std::uint32_t data,
                   std::uint64_t address, std::uint64_t bytes) {
  for (const std::size_t rule : probes_.Check(operation)) {
    const Callers::Id path = thread_->calls.top().path;
    ++thread_->tallies.firings()[{path, thread_->regions.current().record.id, frame,
                                  data == 0 ? recording::ExactCountsRecord::kNoData : data, rule}];
    actions_.Perform({.size = sizeof(stallprof_probe_event),
                      .rule = static_cast<int>(rule + 1),
                      .fired = probes_.firings(rule),
                      .pid = static_cast<int>(image_.pid),
                      .tid = static_cast<int>(thread_->tid),
                      .operation = operation.kind,
                      .data = image_.data[data].label.c_str(),
                      .address = address,
                      .bytes = bytes,
                      .missed = operation.missed},
                     path, frame);
  }
}

// The allocator's work on the heap is its own, also where it fills or copies a block.
inline Owner Player::OwnerOf(std::uint64_t address, const Segment& segment,
                             const Segment::Access& access) {
  Owner owner = image_.memory.KnownAt(address);
  if (owner.data == 0) [[unlikely]] {
    owner = image_.memory.At(address, segment.instructions[access.instruction].frame);
  }
  if (thread_->allocation.allocator != Allocator::kNone) [[unlikely]] {
    const recording::DataRecord::Kind kind = image_.data[owner.data].record.kind;
    if (kind == recording::DataRecord::kUnknown || kind == recording::DataRecord::kSite) {
      return {DataList::kAllocator};
    }
  }
  return owner;
}

void Player::PlayWhatIfs(const Segment& segment, const Segment::Access& access,
                         std::uint64_t address, Owner owner, Fate* fates) {
  const Allocation& allocation = thread_->allocation;
  for (std::size_t number = 1; const WhatIf& what_if : image_.what_ifs) {
    Fate& fate = fates[number];
    Hierarchy& caches = thread_->caches[number++];
    if (allocation.allocator != Allocator::kNone &&
        what_if.Packs(image_.data[allocation.old ? allocation.old->data : allocation.data])) {
      continue;
    }
    const auto use = [&](std::uint64_t at, std::uint64_t bytes) {
      ++fate.accesses;
      if (caches.HitsAtOnce(at, bytes, access.is_store)) return;
      caches.Access(segment.instructions[access.instruction].frame, at, bytes, access.is_store,
                    fate.traffic);
    };
    if (what_if.Moves(owner.block)) {
      ++fate.moved;
      what_if.ForEachPiece(owner.block, address, access.bytes, use);
    } else {
      use(address, access.bytes);
    }
  }
}

inline void Player::PlayPlainly(Tallies::Visit& visit, Words addresses) {
  const Segment& segment = *visit.segment;
  Tallies& tallies = thread_->tallies;
  Hierarchy& caches = thread_->caches[0];
  const bool has_what_ifs = !image_.what_ifs.empty();
  ++visit.runs;
  for (std::uint32_t index = 0; const Segment::Access& access : segment.accesses) {
    const std::uint64_t address = addresses[index++];
    if (address == 0) continue;
    const Owner owner = OwnerOf(address, segment, access);
    Tallies::Slot& slot = tallies.SlotOf(visit, index - 1, owner.data);
    ++slot.count;
    if (!caches.HitsAtOnce(address, access.bytes, access.is_store)) {
      caches.Access(segment.instructions[access.instruction].frame, address, access.bytes,
                    access.is_store, tallies.FatesOf(*slot.row)->traffic);
    }
    if (has_what_ifs) PlayWhatIfs(segment, access, address, owner, tallies.FatesOf(*slot.row));
  }
}

bool Player::IsCounted(NameSet functions) const {
  return is_collecting_ && actions_.is_active() &&
         (plan_.functions == 0 || (plan_.functions & functions) != 0);
}

// What is not counted still goes through the caches, so that what is counted finds them as it
// would.
void Player::PlayAccess(Tallies::Visit& visit, std::uint32_t index, std::uint64_t address,
                        NameSet functions) {
  const Segment& segment = *visit.segment;
  const Segment::Access& access = segment.accesses[index];
  const Frame frame = segment.instructions[access.instruction].frame;
  const Owner owner = OwnerOf(address, segment, access);
  Fate* fates = uncounted_.data();
  if (IsCounted(functions)) {
    Tallies::Slot& slot = thread_->tallies.SlotOf(visit, index, owner.data);
    ++slot.count;
    fates = thread_->tallies.FatesOf(*slot.row);
  }
  PlayWhatIfs(segment, access, address, owner, fates);
  Hierarchy& caches = thread_->caches[0];
  const bool has_hit = caches.HitsAtOnce(address, access.bytes, access.is_store);
  if (plan_.probes.empty()) {
    if (!has_hit) caches.Access(frame, address, access.bytes, access.is_store, fates->traffic);
    return;
  }
  const Traffic before = fates->traffic;
  if (!has_hit) caches.Access(frame, address, access.bytes, access.is_store, fates->traffic);
  Operation operation{access.is_store ? STALLPROF_STORE : STALLPROF_LOAD, functions,
                      image_.data[owner.data].names};
  FindLevels(plan_.machine, before, fates->traffic, operation);
  Probe(operation, frame, owner.data, address, access.bytes);
}

void Player::PlayByInstruction(Tallies::Visit& visit, Words addresses) {
  const Segment& segment = *visit.segment;
  const NameSet under = thread_->calls.top().under | thread_->calls.top().begun;
  std::uint32_t access = 0;
  for (std::size_t i = 0; i < segment.instructions.size(); ++i) {
    const Segment::Instruction& instruction = segment.instructions[i];
    const NameSet functions = under | instruction.functions;
    image_.board.Meet(functions);
    if (probes_.counts_instructions() && instruction.is_counted) {
      Probe({STALLPROF_INSTRUCTION, functions, 0, instruction.flops}, instruction.frame);
    }
    if (IsCounted(functions)) {
      if (visit.single_runs == nullptr) {
        visit.single_runs = std::make_unique<std::uint64_t[]>(segment.instructions.size());
      }
      ++visit.single_runs[i];
    }
    for (; access < segment.accesses.size() && segment.accesses[access].instruction == i;
         ++access) {
      if (addresses[access] != 0) PlayAccess(visit, access, addresses[access], functions);
    }
  }
}

// A block is gone as soon as it is given back, since another thread may get its place before this
// one returns.
void Player::BeginAllocation(Allocator allocator, Words arguments) {
  Allocation& allocation = thread_->allocation;
  if (allocation.allocator != Allocator::kNone) return;
  allocation = {allocator};
  CallStack::Call& call = thread_->calls.top();
  call.is_allocator = call.is_watched = true;
  if (allocator == Allocator::kFree || allocator == Allocator::kRealloc ||
      allocator == Allocator::kReallocArray) {
    allocation.old = image_.memory.Free(arguments[0]);
  }
  switch (allocator) {
    case Allocator::kMalloc:
      allocation.bytes = arguments[0];
      break;
    case Allocator::kCalloc:
      allocation.bytes = arguments[0] * arguments[1];
      break;
    case Allocator::kRealloc:
    case Allocator::kMemalign:
      allocation.bytes = arguments[1];
      break;
    case Allocator::kReallocArray:
      allocation.bytes = arguments[1] * arguments[2];
      break;
    case Allocator::kPosixMemalign:
      allocation.bytes = arguments[2];
      break;
    default:
      return;
  }
  allocation.data =
      image_.data.ForSite(call.path, /*is_mapping=*/false, allocation.bytes, call.target);
}

void Player::EndAllocation(std::uint64_t result) {
  const Allocation allocation = std::exchange(thread_->allocation, {});
  if (allocation.allocator == Allocator::kFree) return;
  if (result != 0) {
    image_.memory.Allocate({result, allocation.bytes, allocation.data});
  } else if (allocation.old && allocation.bytes != 0) {
    image_.memory.Allocate(*allocation.old);
  }
}

// A loop may lead back to a function's first instruction.
void Player::BeginFunction(const Segment& segment) {
  CallStack::Call& call = thread_->calls.top();
  const Frame entry = segment.instructions[0].frame;
  if (std::exchange(call.entry, entry) == entry) return;
  call.is_watched = true;
  ++call.entries;
  call.begun |= segment.begun;
  Probe({STALLPROF_FUNCTION_ENTRY, segment.begun}, entry);
}

void Player::OpenFrame(std::uint64_t stack_pointer, std::uint64_t frame_pointer, Frame at) {
  CallStack::Call& call = thread_->calls.top();
  if (call.is_large || call.is_signal || !thread_->calls.has_calls() ||
      call.stack_pointer < stack_pointer + recording::kLargeFrameBytes) {
    return;
  }
  call.is_large = call.is_watched = true;
  image_.memory.AddFrame({stack_pointer, call.stack_pointer + kReturnAddressBytes}, frame_pointer,
                         at);
}

void Player::EndCall(const CallStack::Call& call, const Segment* last, std::uint64_t result) {
  for (std::uint64_t i = 0; i < call.entries; ++i) {
    Probe({STALLPROF_FUNCTION_EXIT, i == 0 ? call.begun : 0},
          last != nullptr ? last->instructions.back().frame : call.entry);
  }
  if (call.is_large) image_.memory.RemoveFrame(call.stack_pointer + kReturnAddressBytes);
  if (call.is_allocator) EndAllocation(result);
}

inline void Player::PlayEnding(Tallies::Visit& visit, Words words) {
  const Segment& segment = *visit.segment;
  CallStack& calls = thread_->calls;
  const std::uint64_t stack_pointer = words[0];
  const bool returns = (segment.flags & kEndsInReturn) != 0;
  calls.EndUpTo(stack_pointer - ((segment.flags & kEndsInJump) != 0 ? 1 : 0),
                [&](const CallStack::Call& call) {
                  const bool is_own = returns && call.stack_pointer == stack_pointer;
                  EndCall(call, is_own ? &segment : nullptr, is_own ? words[1] : 0);
                });
  if ((segment.flags & kEndsInCall) == 0) return;
  const CallStack::Call& caller = calls.top();
  if (caller.stack_pointer - stack_pointer > recording::kLargeFrameBytes) [[unlikely]] {
    OpenFrame(stack_pointer + kReturnAddressBytes, 0, segment.last_byte);
  }
  const bool is_usual = caller.path == visit.place.path;
  const Callers::Id path = is_usual && visit.callee != 0
                               ? visit.callee
                               : image_.callers.Child(caller.path, segment.last_byte);
  if (is_usual) visit.callee = path;
  calls.Push({.stack_pointer = stack_pointer,
              .path = path,
              .under = caller.under | caller.begun | segment.instructions.back().functions,
              .target = segment.target});
}

template <bool kIsPlain>
Player::Words Player::PlaySegments(Words at, Words end) {
  Thread& thread = *thread_;
  const std::uint32_t region = thread.regions.current().record.id;
  while (at != end) {
    const Segment* found = image_.code.Find(static_cast<std::uint32_t>(*at));
    if (found == nullptr || found->words >= end - at) break;
    const Segment& segment = *found;
    Words addresses = at + 1;
    at = addresses + segment.words;
    Tallies::Visit& visit = thread.tallies.Next(segment, {thread.calls.top().path, region});
    instructions_ += segment.counted;
    for (Hierarchy& caches : thread.caches) caches.Fetch(segment.address, segment.bytes);
    if (!kIsPlain && segment.begins_function) BeginFunction(segment);
    if ((segment.flags & kHooked) != 0) [[unlikely]] {
      BeginAllocation(segment.allocator, addresses);
      addresses += 3;
    }
    Words rest = addresses + segment.accesses.size();
    if ((segment.flags & kOpensFrame) != 0) [[unlikely]] {
      OpenFrame(rest[0], rest[1], segment.instructions.back().frame);
      rest += 2;
    }
    kIsPlain ? PlayPlainly(visit, addresses) : PlayByInstruction(visit, addresses);
    if (rest != at) PlayEnding(visit, rest);
  }
  return at;
}

bool Player::TakeSignal(MessageType type, std::span<const std::uint64_t> words) {
  if (thread_ == nullptr) return false;
  CallStack& calls = thread_->calls;
  if (type == kSignalEndMessage) {
    calls.EndSignal([this](const CallStack::Call& call) { EndCall(call, nullptr, 0); });
    return true;
  }
  if (words.size() != 4) return false;
  image_.OnSignalHandled();
  calls.PushSignal({.stack_pointer = words[1] - kReturnAddressBytes,
                    .path = image_.callers.Child(calls.top().path, image_.code.FrameAt(words[0])),
                    .under = calls.top().under | calls.top().begun},
                   {words[2], words[3]});
  return true;
}

bool Player::Play(std::span<const std::uint64_t> chunk, std::vector<std::uint64_t>& hooks) {
  Words end = chunk.data() + chunk.size();
  for (Words at = chunk.data(); at != end;) {
    thread_ = image_.thread;
    if (thread_ != nullptr) {
      is_collecting_ =
          !image_.board.header.pause.IsOn() &&
          (plan_.regions == 0 || (plan_.regions & thread_->regions.current().names) != 0);
      const bool is_plain = is_collecting_ && plan_.functions == 0 && plan_.probes.empty();
      at = is_plain ? PlaySegments<true>(at, end) : PlaySegments<false>(at, end);
      if (at == end) break;
    }
    const std::uint64_t head = *at++;
    if (static_cast<std::uint32_t>(head) >= kFirstSegment ||
        head >> 32 > static_cast<std::uint64_t>(end - at)) {
      return false;
    }
    const auto type = static_cast<MessageType>(head % kFirstSegment);
    const std::span<const std::uint64_t> words(at, head >> 32);
    at += words.size();
    const bool is_signal = type == kSignalMessage || type == kSignalEndMessage;
    if (!(is_signal ? TakeSignal(type, words) : image_.Take(type, words, hooks))) return false;
    if (type == kStartMessage) probes_ = Probes(plan_.probes);
  }
  image_.board.instructions += std::exchange(instructions_, 0);
  return true;
}

}  // namespace stallprof::simulate
