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
inline bool Player::IsAllocators(DataList::Id data) {
  const recording::DataRecord::Kind kind = image_.data[data].record.kind;
  return kind == recording::DataRecord::kUnknown || kind == recording::DataRecord::kSite;
}

Owner Player::OwnerOf(std::uint64_t address, Frame frame) {
  const Owner owner = image_.memory.At(address, frame);
  const bool is_allocating = thread_->allocation.allocator != Allocator::kNone;
  return is_allocating && IsAllocators(owner.data) ? Owner{DataList::kAllocator} : owner;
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
      if (caches.front().Hits(at, bytes, access.is_store)) return;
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

void Player::PlayMiss(const Tallies::Slot& slot, std::uint64_t address) {
  Tallies::Row& row = *slot.row;
  thread_->caches[0].Access(row.frame, address, slot.bytes, slot.is_store,
                            thread_->tallies.FatesOf(row)->traffic);
}

[[gnu::always_inline]] inline void Player::PlayPlainly(Tallies::Visit& visit, Words addresses,
                                                       const Hierarchy::Front& front) {
  Memory& memory = image_.memory;
  Tallies& tallies = thread_->tallies;
  const bool is_allocating = thread_->allocation.allocator != Allocator::kNone;
  ++visit.runs;
  for (Tallies::Slot& slot : std::span(visit.slots.get(), visit.accesses)) {
    const std::uint64_t address = *addresses++;
    if (address == 0) [[unlikely]] {
      continue;
    }
    DataList::Id data = memory.DataNear(address);
    if (data == 0) [[unlikely]] {
      data = OwnerOf(address, visit.segment->FrameOfAccess(&slot - visit.slots.get())).data;
    } else if (is_allocating && IsAllocators(data)) [[unlikely]] {
      data = DataList::kAllocator;
    }
    tallies.Count(visit, slot, data);
    if (!front.Hits(address, slot.bytes, slot.is_store)) [[unlikely]] {
      PlayMiss(slot, address);
    }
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
  const Frame frame = segment.FrameOfAccess(index);
  const Owner owner = OwnerOf(address, frame);
  Fate* fates = uncounted_.data();
  if (IsCounted(functions)) {
    Tallies::Slot& slot = visit.slots[index];
    thread_->tallies.Count(visit, slot, owner.data);
    fates = thread_->tallies.FatesOf(*slot.row);
  }
  PlayWhatIfs(segment, access, address, owner, fates);
  Hierarchy& caches = thread_->caches[0];
  const bool has_hit = caches.front().Hits(address, access.bytes, access.is_store);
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
  if (plan_.probes.empty() && plan_.functions == 0) {
    visit.runs += is_collecting_ ? 1 : 0;
    for (; access < visit.accesses; ++access) {
      if (addresses[access] != 0) PlayAccess(visit, access, addresses[access], 0);
    }
    return;
  }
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
  const bool returns = (visit.outline.flags & kEndsInReturn) != 0;
  calls.EndUpTo(stack_pointer - ((visit.outline.flags & kEndsInJump) != 0 ? 1 : 0),
                [&](const CallStack::Call& call) {
                  const bool is_own = returns && call.stack_pointer == stack_pointer;
                  EndCall(call, is_own ? &segment : nullptr, is_own ? words[1] : 0);
                });
  if ((visit.outline.flags & kEndsInCall) == 0) return;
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

// Returns the addresses of its accesses.
Player::Words Player::PlayBeginning(const Segment& segment, Words words) {
  if ((segment.outline.flags & kHooked) != 0) {
    BeginAllocation(segment.allocator, words);
    words += 3;
  }
  if ((segment.outline.flags & kOpensFrame) != 0) {
    Words frame = words + segment.accesses.size();
    OpenFrame(frame[0], frame[1], segment.instructions.back().frame);
  }
  return words;
}

template <bool kIsPlain>
Player::Words Player::PlaySegments(Words at, Words end) {
  Thread& thread = *thread_;
  const Hierarchy::Front front = thread.caches[0].front();
  Place place{thread.calls.top().path, thread.regions.current().record.id};
  std::uint64_t instructions = 0;
  for (Tallies::Visit* visit = &thread.tallies.start(); at != end;) {
    visit = thread.tallies.After(*visit, static_cast<std::uint32_t>(*at), place, image_.code);
    if (visit == nullptr || visit->outline.words >= end - at) break;
    const Segment::Outline outline = visit->outline;
    Words addresses = at + 1;
    at = addresses + outline.words;
    instructions += outline.counted;
    if (!kIsPlain && visit->segment->begins_function) BeginFunction(*visit->segment);
    if ((outline.flags & (kHooked | kOpensFrame)) != 0) [[unlikely]] {
      addresses = PlayBeginning(*visit->segment, addresses);
    }
    if (kIsPlain) {
      if (!front.HasCode(outline.address, outline.bytes)) [[unlikely]] {
        thread.caches[0].Fetch(outline.address, outline.bytes);
      }
      PlayPlainly(*visit, addresses, front);
    } else {
      for (Hierarchy& caches : thread.caches) {
        if (caches.front().HasCode(outline.address, outline.bytes)) continue;
        caches.Fetch(outline.address, outline.bytes);
      }
      PlayByInstruction(*visit, addresses);
    }
    if (outline.flags >= kEndsInCall) {
      PlayEnding(*visit, at - ((outline.flags & kEndsInReturn) != 0 ? 2 : 1));
      place.path = thread.calls.top().path;
    }
  }
  image_.board.instructions += instructions;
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
      const bool is_plain =
          is_collecting_ && plan_.functions == 0 && plan_.probes.empty() && plan_.what_ifs.empty();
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
  return true;
}

}  // namespace stallprof::simulate
