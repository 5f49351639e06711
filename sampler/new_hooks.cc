// Operators new and delete, for allocators that bring their own (jemalloc, tcmalloc, mimalloc).
//
// Any other operator new calls malloc and is tracked there. In that case, and in a program with no
// C++ at start-up, these hooks withdraw, so that a plugin loaded later keeps its own operators.
// Exceptions and the new-handler stay with the operator that is wrapped.
#include <cstddef>
#include <string_view>

#include "sampler/heap.h"
#include "sampler/next.h"
#include "sampler/symbols.h"
#include "sampler/system.h"

// Each operator under its mangled name, for objects and then for arrays. All arguments after the
// first (a size, an alignment, a reference to nothrow) travel as words, so one type serves for all.
#define STALLPROF_NEW_OPERATORS(X)      \
  X(_Znwm)                              \
  X(_ZnwmRKSt9nothrow_t)                \
  X(_ZnwmSt11align_val_t)               \
  X(_ZnwmSt11align_val_tRKSt9nothrow_t) \
  X(_Znam)                              \
  X(_ZnamRKSt9nothrow_t)                \
  X(_ZnamSt11align_val_t)               \
  X(_ZnamSt11align_val_tRKSt9nothrow_t)
#define STALLPROF_DELETE_OPERATORS(X)    \
  X(_ZdlPv)                              \
  X(_ZdlPvm)                             \
  X(_ZdlPvRKSt9nothrow_t)                \
  X(_ZdlPvSt11align_val_t)               \
  X(_ZdlPvmSt11align_val_t)              \
  X(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
  X(_ZdaPv)                              \
  X(_ZdaPvm)                             \
  X(_ZdaPvRKSt9nothrow_t)                \
  X(_ZdaPvSt11align_val_t)               \
  X(_ZdaPvmSt11align_val_t)              \
  X(_ZdaPvSt11align_val_tRKSt9nothrow_t)

namespace stallprof::sampler {
namespace {

using Word = std::size_t;

struct Operator {
  void* function;
  bool bypasses_malloc;
};

#define STALLPROF_DECLARE(name) Operator next##name;
STALLPROF_NEW_OPERATORS(STALLPROF_DECLARE)
STALLPROF_DELETE_OPERATORS(STALLPROF_DECLARE)

void BindOperator(Operator& next, std::string_view name) {
  const Symbol symbol = FindNext(name);
  next = {symbol.address, symbol.module == next_functions.allocator_module};
}

[[gnu::always_inline]] inline void* New(const Operator& next, Word bytes, Word second, Word third) {
  Next();
  const auto function = reinterpret_cast<void* (*)(Word, Word, Word)>(next.function);
  if (!next.bypasses_malloc || SkipsBlock(bytes)) return function(bytes, second, third);
  return AllocateAndConsider(bytes, [=] { return function(bytes, second, third); });
}

[[gnu::always_inline]] inline void Delete(const Operator& next, void* block, Word second,
                                          Word third) {
  Next();
  if (tracked_blocks.MayHold(block) && tracked_blocks.Holds(block)) ReleaseBlock(block);
  reinterpret_cast<void (*)(void*, Word, Word)>(next.function)(block, second, third);
}

}  // namespace

void BindOperatorNew() {
#define STALLPROF_BIND(name) BindOperator(next##name, #name);
  STALLPROF_NEW_OPERATORS(STALLPROF_BIND)
  STALLPROF_DELETE_OPERATORS(STALLPROF_BIND)
  // An allocator's operators need the C++ runtime, which has any that the allocator lacks.
  if (!next_Znwm.bypasses_malloc) WithdrawExports("_Z");
}

#define STALLPROF_DEFINE_NEW(name)                              \
  STALLPROF_HOOK void* Hook##name(Word, Word, Word) asm(#name); \
  void* Hook##name(Word bytes, Word second, Word third) {       \
    return New(next##name, bytes, second, third);               \
  }
#define STALLPROF_DEFINE_DELETE(name)                           \
  STALLPROF_HOOK void Hook##name(void*, Word, Word) asm(#name); \
  void Hook##name(void* block, Word second, Word third) {       \
    Delete(next##name, block, second, third);                   \
  }
STALLPROF_NEW_OPERATORS(STALLPROF_DEFINE_NEW)
STALLPROF_DELETE_OPERATORS(STALLPROF_DEFINE_DELETE)

}  // namespace stallprof::sampler
