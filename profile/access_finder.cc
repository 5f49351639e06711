#include "profile/access_finder.h"

#include <algorithm>

#include "profile/landing.h"

namespace stallprof::profile {
namespace {

using binary::RecoveredAccess;
using Kind = RecoveredAccess::Kind;

void TakeMeasured(const recording::MemoryAccess& access, CodeAddress leaf, PendingSample& pending) {
  Sample& sample = pending.sample;
  pending.address_is_measured = true;
  if (access.address != 0 && pending.bucket != KeyOf(kKernel)) {
    pending.access = {Kind::kExact, access.address, 0, leaf.address};
  }
  sample.address = static_cast<std::int64_t>(access.address);
  sample.latency = static_cast<std::uint32_t>(access.latency);
  sample.data_source = static_cast<std::int64_t>(access.data_source);
  sample.flags |= events::IsLoad(access.data_source) ? Sample::kLoad : 0L;
  sample.flags |= events::IsStore(access.data_source) ? Sample::kStore : 0L;
}

}  // namespace

AccessFinder::AccessFinder(const recording::Launch& launch, const ModuleMap& modules,
                           CodeCache& code)
    : modules_(modules),
      code_(code),
      landing_(LandingOf(launch)),
      vector_scale_(std::clamp(launch.sve_bits / 128, 1, 16)) {}

void AccessFinder::Find(const recording::DecodedSample& recorded, CodeAddress& leaf,
                        PendingSample& pending) {
  Sample& sample = pending.sample;
  pending.module = leaf.module;
  pending.bucket = KeyOf((sample.flags & Sample::kInKernel) != 0 ? kKernel : kNoAddress);
  if (recorded.access) return TakeMeasured(*recorded.access, leaf, pending);
  if (!recorded.registers || landing_ == binary::Landing::kNone) return;
  RecoveredAccess access{Kind::kLost};
  if (const binary::FunctionLoops* function = code_.CodeAt(leaf)) {
    const binary::MachineState state{recorded.registers->general, recorded.registers->flags,
                                     modules_.Find(recorded.path.frames.back())->record.bias,
                                     vector_scale_, recorded.first_lanes};
    access = RecoverAccess(function->code(), leaf.address, state, landing_);
    if (access.instruction != 0) leaf.address = access.instruction;
    if (const auto place = function->LoopAround(leaf.address)) {
      const binary::LoopBody& body = function->BodyOf(place->loop);
      const std::int64_t stride = strides_.Observe(body, place->instruction, state);
      if (access.kind == Kind::kExact) {
        const binary::Instruction& own = function->code()[place->instruction];
        const bool grows = own.is_scalable && own.memory && !own.memory->has_vector_index();
        pending.stride = grows ? stride * vector_scale_ : stride;
        pending.loop = &body;
      }
    }
  }
  if (access.kind == Kind::kNotMemory) {
    pending.bucket = KeyOf(kNotMemory);
  } else if (access.kind == Kind::kAmbiguous || access.kind == Kind::kLost) {
    pending.bucket = KeyOf(access.kind == Kind::kLost ? kLostAddress : kAmbiguous);
  } else {
    pending.access = access;
    if (access.kind != Kind::kEither)
      sample.flags |= access.stores ? Sample::kStore : Sample::kLoad;
  }
}

}  // namespace stallprof::profile
