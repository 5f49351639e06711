// Hooks for the C library's calls that do I/O or wait. Each takes up to six words and returns one,
// and finds the function that it wraps when it is first called. Safe in a handler of the program's.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "sampler/calls.h"
#include "sampler/system.h"

namespace stallprof::sampler {

#define STALLPROF_WORDS long a, long b, long c, long d, long e, long f
#define STALLPROF_FLOATS \
  double p, double q, double r, double s, double t, double u, double v, double w

using WordFunction = long(STALLPROF_WORDS);

// The definition that a hook hides. Valid when all zero.
class NextFunction {
 public:
  enum class Origin : std::uint8_t {
    kUnbound,
    kNamesake,  // A library's own `connect` or `wait`, with arguments and a meaning of its own.
    kWrapper,   // A sanitizer's or another tool's.
    kLibc,
  };

  [[gnu::always_inline]] Origin Bind(const char* name) {
    const Origin origin = origin_.load(std::memory_order_acquire);
    return origin != Origin::kUnbound ? origin : Search(name);
  }

  // Null and false before Bind.
  template <typename Function = WordFunction>
  Function* function() const {
    return reinterpret_cast<Function*>(function_.load(std::memory_order_relaxed));
  }
  bool is_libc() const { return origin_.load(std::memory_order_relaxed) == Origin::kLibc; }

 private:
  [[gnu::cold]] Origin Search(const char* name);

  std::atomic<void*> function_;
  std::atomic<Origin> origin_;
};

// One call of the program's, not yet passed on.
struct HookedCall {
  const recording::Operation& operation;
  const NextFunction& next;
  const void* caller;
  std::array<long, 6> words;

  // The upper half of a word that holds an int is undefined, in a result too.
  int Int(std::size_t index) const { return static_cast<int>(words[index]); }
  template <typename Value>
  Value* Pointer(std::size_t index) const {
    return reinterpret_cast<Value*>(words[index]);
  }

  [[gnu::always_inline]] long operator()() const {
    return next.function()(words[0], words[1], words[2], words[3], words[4], words[5]);
  }
};

// Stops exporting the functions that an older C library lacks. Called once, with the others.
void WithdrawNewerHooks();

// Defines `symbol`, which jumps to `run` with its six words. A namesake is jumped to instead, with
// its floating-point and stack arguments intact.
#define STALLPROF_WORD_HOOK(symbol, run)                                                         \
  static constinit NextFunction next_##symbol{};                                                 \
  static WordFunction run;                                                                       \
  STALLPROF_HOOK long Hook_##symbol(STALLPROF_WORDS, STALLPROF_FLOATS) asm(#symbol);             \
  long Hook_##symbol(STALLPROF_WORDS, STALLPROF_FLOATS) {                                        \
    if (next_##symbol.Bind(#symbol) != NextFunction::Origin::kNamesake) {                        \
      return run(a, b, c, d, e, f);                                                              \
    }                                                                                            \
    return next_##symbol.function<decltype(Hook_##symbol)>()(a, b, c, d, e, f, p, q, r, s, t, u, \
                                                             v, w);                              \
  }

// Defines `symbol`, which hands a HookedCall to `handle`. Views call it `name`.
#define STALLPROF_TIMED_HOOK_AS(symbol, name, kind, handle)                                      \
  STALLPROF_WORD_HOOK(symbol, Run_##symbol)                                                      \
  [[gnu::noinline]] static long Run_##symbol(STALLPROF_WORDS) {                                  \
    static constexpr recording::Operation kOperation{recording::CallKind::kind, {#name}};        \
    return handle({kOperation, next_##symbol, __builtin_return_address(0), {a, b, c, d, e, f}}); \
  }

#define STALLPROF_TIMED_HOOK(symbol, kind, handle) \
  STALLPROF_TIMED_HOOK_AS(symbol, symbol, kind, handle)

}  // namespace stallprof::sampler
