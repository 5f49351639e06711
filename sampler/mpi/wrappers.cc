// Exports each function of the table as MPI_* and as PMPI_*, since the Fortran bindings and other
// tools call the second. Only a thread's outermost call counts.
#include <unistd.h>

#include <array>
#include <cerrno>

#include "sampler/mpi/handlers.h"
#include "sampler/mpi/requests.h"

namespace stallprof::sampler::mpi {

const CallTable* sampler;
bool is_running;

namespace {

using recording::CallKind;

constinit thread_local Invocation* outermost = nullptr;
constinit thread_local bool outermost_is_timed = false;

// An error handler may have left the outer call by a jump or an exception.
[[gnu::always_inline]] inline bool IsNested(const Invocation& call) {
  if (outermost == nullptr) return false;
  return outermost_is_timed ? sampler->is_in_call() : &call < outermost;
}

// At MPI_Init. False if calls are to pass through uncounted.
bool Connect() {
  const CallTable* table = nullptr;
  const int saved_errno = errno;
  confstr(CallTable::kQuery, reinterpret_cast<char*>(&table), sizeof(void*));
  errno = saved_errno;
  sampler = table;
  if (table == nullptr) return false;
  const bool is_expected = HasExpectedAbi();
  if (!is_expected) NoteLoss(recording::LossRecord::kForeignMpi);
  return is_expected;
}

// The counts of classes keep collectives apart from messages.
const recording::Operation& OperationOf(const Function& function, const Invocation& call) {
  static constexpr recording::Operation kStart{CallKind::kCollective, {"MPI_Start"}};
  static constexpr recording::Operation kStartAll{CallKind::kCollective, {"MPI_Startall"}};
  if (function.handler == Start && AreCollectives(call.At<MPI_Request*>(0), 1)) return kStart;
  if (function.handler == StartAll && AreCollectives(call.At<MPI_Request*>(1), call.At<int>(0))) {
    return kStartAll;
  }
  return function.operation;
}

[[gnu::noinline]] int Dispatch(const Function& function, LazySymbol& symbol, Word* words,
                               const void* caller) {
  void* target = symbol.Next();
  if (target == nullptr) return MPI_ERR_OTHER;  // The program took ours for a sign of an MPI.
  Invocation call(function, target, words);
  if (IsNested(call) || !(is_running || (function.handler == Initialize && Connect()))) {
    // Libraries free their communicators in callbacks.
    if (is_running && function.handler == FreeCommunicator) {
      FreeCommunicator(call);
    } else {
      call.Forward();
    }
    return call.result();
  }
  sampler->begin(call.state(), OperationOf(function, call), caller);
  outermost = &call;
  outermost_is_timed = call.state().calls != nullptr;
  function.handler(call);
  outermost = nullptr;
  call.End();
  return call.result();
}

template <typename... Arguments>
constexpr int ArityOf(int (* /*function*/)(Arguments...)) {
  static_assert(((std::is_integral_v<Arguments> || std::is_pointer_v<Arguments>)&&...));
  return sizeof...(Arguments);
}

}  // namespace

// clang-format off
#define LIST_0(type)
#define LIST_1(type) type a1
#define LIST_2(type) LIST_1(type), type a2
#define LIST_3(type) LIST_2(type), type a3
#define LIST_4(type) LIST_3(type), type a4
#define LIST_5(type) LIST_4(type), type a5
#define LIST_6(type) LIST_5(type), type a6
#define LIST_7(type) LIST_6(type), type a7
#define LIST_8(type) LIST_7(type), type a8
#define LIST_9(type) LIST_8(type), type a9
#define LIST_10(type) LIST_9(type), type a10
#define LIST_11(type) LIST_10(type), type a11
#define LIST_12(type) LIST_11(type), type a12
#define LIST_13(type) LIST_12(type), type a13
#define AFTER_5 6
#define AFTER_6 7
#define AFTER_7 8
#define AFTER_8 9
#define AFTER_9 10
#define AFTER_10 11
// clang-format on
#define PASTE(a, b) a##b
#define AFTER(arity) PASTE(AFTER_, arity)

#define EXPORT(symbol, function, arity)                                             \
  [[gnu::visibility("default")]] int Wrap##symbol(LIST_##arity(Word)) asm(#symbol); \
  int Wrap##symbol(LIST_##arity(Word)) {                                            \
    static constinit LazySymbol next(#symbol);                                      \
    std::array<Word, PaddedArity(arity)> words{LIST_##arity()};                     \
    return Dispatch(function, next, words.data(), __builtin_return_address(0));     \
  }

// A twin with large counts goes by the name of the plain function.
#define WRAP(name, suffix, arity, kind, handler, form)                                   \
  static_assert(ArityOf(decltype (&PMPI_##name##suffix)()) == (arity));                  \
  constexpr Function k##name##suffix##Function{                                          \
      {CallKind::kind, {"MPI_" #name}}, handler, Form::form, arity, sizeof #suffix > 1}; \
  EXPORT(MPI_##name##suffix, k##name##suffix##Function, arity)                           \
  EXPORT(PMPI_##name##suffix, k##name##suffix##Function, arity)

#define PLAIN(name, ...) WRAP(name, , __VA_ARGS__)
#if MPI_VERSION >= 4
#define LARGE(name, ...) WRAP(name, , __VA_ARGS__) WRAP(name, _c, __VA_ARGS__)
#else
#define LARGE PLAIN
#endif
// Open MPI 5 declares version 3, but has all of MPI 4's calls except those with large counts.
#if MPI_VERSION >= 4 || (defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5)
#define HAS_MPI_4_CALLS 1
#define SINCE_4(...) __VA_ARGS__
#else
#define HAS_MPI_4_CALLS 0
#define SINCE_4(...)
#endif
#define COLLECTIVE(name, starting_name, arity, handler)               \
  LARGE(name, arity, kCollective, handler, kBlocking)                 \
  LARGE(starting_name, AFTER(arity), kCollective, handler, kStarting) \
  SINCE_4(LARGE(name##_init, AFTER(AFTER(arity)), kCollective, handler, kPersistent))

#include "sampler/mpi/table.inc"

}  // namespace stallprof::sampler::mpi
