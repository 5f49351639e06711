// Plays the segments that an image has run through its caches, its calls and the probes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "simulate/image/actions.h"
#include "simulate/image/image.h"
#include "simulate/image/probes.h"

namespace stallprof::simulate {

class Player {
 public:
  explicit Player(Image& image);

  // False if the chunk makes no sense. `hooks` gets the addresses that the tool must be told.
  bool Play(std::span<const std::uint64_t> chunk, std::vector<std::uint64_t>& hooks);

 private:
  using Words = const std::uint64_t*;

  // Both stop at a message, or at what makes no sense. kIsPlain is for counting all that comes,
  // with no rule; otherwise each access or instruction is looked at by itself.
  template <bool kIsPlain>
  Words PlaySegments(Words at, Words end);
  bool TakeSignal(MessageType type, std::span<const std::uint64_t> words);

  void PlayPlainly(Tallies::Visit& visit, Words addresses, const Hierarchy::Front& front);
  void PlayMiss(const Tallies::Slot& slot, std::uint64_t address);
  void PlayByInstruction(Tallies::Visit& visit, Words addresses);
  void PlayAccess(Tallies::Visit& visit, std::uint32_t index, std::uint64_t address,
                  NameSet functions);
  void PlayWhatIfs(const Segment& segment, const Segment::Access& access, std::uint64_t address,
                   Owner owner, Fate* fates);
  Owner OwnerOf(std::uint64_t address, Frame frame);
  bool IsAllocators(DataList::Id data);
  bool IsCounted(NameSet functions) const;

  void BeginAllocation(Allocator allocator, Words arguments);
  void EndAllocation(std::uint64_t result);
  void BeginFunction(const Segment& segment);
  void OpenFrame(std::uint64_t stack_pointer, std::uint64_t frame_pointer, Frame at);
  Words PlayBeginning(const Segment& segment, Words words);
  void PlayEnding(Tallies::Visit& visit, Words words);
  void EndCall(const CallStack::Call& call, const Segment* last, std::uint64_t result);
  void Probe(const Operation& operation, Frame frame, std::uint32_t data = 0,
             std::uint64_t address = 0, std::uint64_t bytes = 0);

  Image& image_;
  const Plan& plan_;
  Probes probes_;
  Actions actions_;
  Thread* thread_ = nullptr;
  bool is_collecting_ = true;  // It is not paused, and in the chosen regions.
  std::vector<Fate> uncounted_;
};

}  // namespace stallprof::simulate
