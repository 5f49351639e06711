// The I/O statements of gfortran 8 and later, which tie a unit to its file.
//
// A statement is a scope: it holds the conversion of its items and any function that its list
// calls. The runtime's own reads and writes are timed as POSIX I/O. The hooks withdraw unless the
// runtime is there at start-up, since a plugin may bring a copy of its own.
#include <array>
#include <atomic>

#include "sampler/calls.h"
#include "sampler/files.h"
#include "sampler/next.h"
#include "sampler/process.h"
#include "sampler/symbols.h"
#include "sampler/system.h"

namespace stallprof::sampler {
namespace {

using recording::Operation;

// How the parameters of every statement begin.
struct Statement {
  std::int32_t flags;
  std::int32_t unit;

  bool IsOnCharacterVariable() const { return unit == -1 || unit == -2; }
};

using StatementFunction = void(Statement*);

#define STALLPROF_FOR_EACH_STATEMENT(ACTION) \
  ACTION(read)                               \
  ACTION(read_done)                          \
  ACTION(write)                              \
  ACTION(write_done)                         \
  ACTION(open)                               \
  ACTION(close)                              \
  ACTION(flush)                              \
  ACTION(rewind)                             \
  ACTION(backspace)                          \
  ACTION(endfile)

#define STALLPROF_DECLARE(name) StatementFunction* next_##name;
STALLPROF_FOR_EACH_STATEMENT(STALLPROF_DECLARE)
int (*descriptor_of_unit)(const std::int32_t*);  // FNUM

struct alignas(8) Connection {
  std::int32_t unit;
  std::int32_t descriptor_plus_one;
};

constinit std::array<std::atomic<Connection>, 256> connections{};

// A statement inside another is part of it.
struct Progress {
  CallState call;
  std::int32_t unit;
  int depth;
};

constinit thread_local Progress progress{};

std::atomic<Connection>& ConnectionOf(std::int32_t unit) {
  return connections[static_cast<std::uint32_t>(unit) % connections.size()];
}

// Only between statements, since the runtime locks the unit to answer.
std::int32_t ObjectOf(std::int32_t unit) {
  Connection connection = ConnectionOf(unit).load(std::memory_order_relaxed);
  if (connection.unit != unit || connection.descriptor_plus_one == 0) {
    ConnectionOf(unit) = connection = {unit, descriptor_of_unit(&unit) + 1};
  }
  return FileOf(connection.descriptor_plus_one - 1).value_or(File{}).object;
}

[[gnu::always_inline]] inline void Begin(const Operation& operation, const Statement& statement,
                                         bool is_timed = true) {
  if (progress.depth++ != 0) return;
  progress.call.calls = nullptr;
  progress.unit = statement.unit;
  if (is_timed) BeginCall(progress.call, operation, __builtin_return_address(0));
}

// `object` is the file, if the unit no longer has it.
void End(std::optional<std::int32_t> object = std::nullopt) {
  if (progress.depth == 1 && progress.call.calls != nullptr) {
    StopCall(progress.call);
    if (!object) object = ObjectOf(progress.unit);
    if (*object != recording::kNoObject) {
      CountTransfer(progress.call, {*object, static_cast<std::uint32_t>(progress.unit)});
      EndCall(progress.call);
    }
  }
  if (progress.depth > 0) --progress.depth;
}

constexpr Operation Named(const decltype(Operation::name)& name) {
  return {recording::CallKind::kFortranStatement, name};
}

// Wheels rename their copy, so its name cannot be relied on.
bool IsRuntime(const link_map& module) {
  return DefinesVersion(module, "GFORTRAN_8") &&
         FindInModule(module, "_gfortran_fnum_i4").address != nullptr;
}

}  // namespace

void BindFortran() {
  const link_map* runtime = _r_debug.r_map;
  while (runtime != nullptr && !IsRuntime(*runtime)) runtime = runtime->l_next;
  if (runtime == nullptr) return WithdrawExports("_gfortran_");
#define STALLPROF_BIND(name) Bind(next_##name, FindInModule(*runtime, "_gfortran_st_" #name));
  STALLPROF_FOR_EACH_STATEMENT(STALLPROF_BIND)
  Bind(descriptor_of_unit, FindInModule(*runtime, "_gfortran_fnum_i4"));
}

// Older runtimes have other versions of these symbols, and other parameters.
#define STALLPROF_VERSION(name) \
  asm(".symver Versioned_" #name ", _gfortran_st_" #name "@GFORTRAN_8");
STALLPROF_FOR_EACH_STATEMENT(STALLPROF_VERSION)

#define STALLPROF_TRANSFER_HOOKS(name, shown)                           \
  STALLPROF_HOOK void Versioned_##name(Statement* statement) {          \
    static constexpr Operation kOperation = Named({shown});             \
    Next();                                                             \
    Begin(kOperation, *statement, !statement->IsOnCharacterVariable()); \
    next_##name(statement);                                             \
  }                                                                     \
  STALLPROF_HOOK void Versioned_##name##_done(Statement* statement) {   \
    next_##name##_done(statement);                                      \
    End();                                                              \
  }
STALLPROF_TRANSFER_HOOKS(read, "READ")
STALLPROF_TRANSFER_HOOKS(write, "WRITE")

#define STALLPROF_STATEMENT_HOOK(name, shown)                  \
  STALLPROF_HOOK void Versioned_##name(Statement* statement) { \
    static constexpr Operation kOperation = Named({shown});    \
    Next();                                                    \
    Begin(kOperation, *statement);                             \
    next_##name(statement);                                    \
    End();                                                     \
  }
STALLPROF_STATEMENT_HOOK(flush, "FLUSH")
STALLPROF_STATEMENT_HOOK(rewind, "REWIND")
STALLPROF_STATEMENT_HOOK(backspace, "BACKSPACE")
STALLPROF_STATEMENT_HOOK(endfile, "ENDFILE")

STALLPROF_HOOK void Versioned_open(Statement* statement) {
  static constexpr Operation kOperation = Named({"OPEN"});
  Next();
  Begin(kOperation, *statement);
  next_open(statement);
  ConnectionOf(statement->unit) = Connection{};
  if (progress.depth == 1) progress.unit = statement->unit;  // NEWUNIT has set it.
  End();
}

STALLPROF_HOOK void Versioned_close(Statement* statement) {
  static constexpr Operation kOperation = Named({"CLOSE"});
  Next();
  const std::int32_t unit = statement->unit;
  const std::int32_t object =
      progress.depth == 0 && IsSampling() ? ObjectOf(unit) : recording::kNoObject;
  Begin(kOperation, *statement);
  next_close(statement);
  ConnectionOf(unit) = Connection{};
  End(object);
}

}  // namespace stallprof::sampler
