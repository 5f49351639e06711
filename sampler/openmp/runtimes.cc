#include "sampler/openmp/runtimes.h"

#include <array>
#include <atomic>

#include "sampler/modules.h"
#include "sampler/thread.h"

namespace stallprof::sampler {
namespace {

constinit std::array<std::atomic<const void*>, 8> followed{};
constinit std::atomic<std::size_t> followed_count = 0;
constinit std::atomic<std::uint32_t> noted_in = 0;  // The serial of an image.

const unwind::CodeModule* ModuleOf(const void* code) {
  return code == nullptr ? nullptr : ModuleFinder().Find(reinterpret_cast<std::uint64_t>(code));
}

}  // namespace

void NoteFollowedRuntime(const void* code) { followed[followed_count++ % followed.size()] = code; }

void NoteUnseenRuntime(const void* routine) {
  const unwind::CodeModule* module = ModuleOf(routine);
  if (module == nullptr || LayerOf(recording::MakeFrame(module->id, 0)) != Layer::kOpenMp) return;
  for (const void* code : followed) {
    if (ModuleOf(code) == module) return;
  }
  if (noted_in.exchange(process.serial) != process.serial) {
    RecordLoss(recording::LossRecord::kOpenMpUnseen);
  }
}

}  // namespace stallprof::sampler
