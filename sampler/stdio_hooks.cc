#include "sampler/stdio_hooks.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include <cstdio>
#include <utility>

#include "sampler/file_calls.h"
#include "sampler/loaded_elf.h"
#include "sampler/symbols.h"
#include "sampler/system.h"
#include "sampler/waits.h"

namespace stallprof::sampler {
namespace {

using recording::CallKind;
using recording::Direction;
using recording::Operation;

using Move = long(FILE*, void*, long);
using Close = int(FILE*);

// Four neighbours in a `struct _IO_jump_t`.
struct KernelFunctions {
  Move* read;
  Move* write;
  void* seek;
  Close* close;
};

Move* next_read;
Move* next_write;
Close* next_close_file;
Close* next_close_command;  // Of popen: it waits for the child.
Close* next_close_mapped;   // Of fopen's mode "m".

long Read(FILE* stream, void* data, long bytes) {
  static constexpr Operation kRead{CallKind::kIo, {"read"}};
  return TimeFileCall(kRead, __builtin_return_address(0), FileOf(stream->_fileno), Direction::kIn,
                      [=] { return next_read(stream, data, bytes); });
}

long Write(FILE* stream, void* data, long bytes) {
  static constexpr Operation kWrite{CallKind::kIo, {"write"}};
  return TimeFileCall(kWrite, __builtin_return_address(0), FileOf(stream->_fileno), Direction::kOut,
                      [=] { return next_write(stream, data, bytes); });
}

template <Close** kNext>
int CloseFile(FILE* stream) {
  static constexpr Operation kClose{CallKind::kIo, {"close"}};
  return static_cast<int>(TimeClose(kClose, __builtin_return_address(0), stream->_fileno,
                                    [=] { return (*kNext)(stream); }));
}

int CloseCommand(FILE* stream) {
  static constexpr Operation kClose{CallKind::kCondition, {"pclose"}};
  ForgetDescriptor(stream->_fileno);
  return TimeWait(kClose, __builtin_return_address(0), [=] { return next_close_command(stream); });
}

void Redirect(KernelFunctions& functions) {
  functions.read = Read;
  functions.write = Write;
  if (functions.close == next_close_file) {
    functions.close = CloseFile<&next_close_file>;
  } else if (functions.close == next_close_command) {
    functions.close = CloseCommand;
  } else if (next_close_mapped == nullptr || functions.close == next_close_mapped) {
    next_close_mapped = std::exchange(functions.close, CloseFile<&next_close_mapped>);
  }
}

// Only two of the tables are exported, but all lie within a few kilobytes of those.
void RedirectAll(std::uint64_t from, std::uint64_t to) {
  for (; from + sizeof(KernelFunctions) <= to; from += sizeof(void*)) {
    auto& functions = *reinterpret_cast<KernelFunctions*>(from);
    if (functions.read == next_read && functions.write == next_write) Redirect(functions);
  }
}

}  // namespace

void HookStdio() {
  constexpr std::uint64_t kReachBytes = 8192;
  const Symbol table = FindInLibc("_IO_file_jumps");
  if (table.module == nullptr || !IsReadable(table.module->l_addr)) return;
  Bind(next_read, FindInModule(*table.module, "_IO_file_read"));
  Bind(next_write, FindInModule(*table.module, "_IO_file_write"));
  Bind(next_close_file, FindInModule(*table.module, "_IO_file_close"));
  Bind(next_close_command, FindInModule(*table.module, "_IO_proc_close"));
  if (next_read == nullptr || next_write == nullptr) return;

  const LoadedElf libc = LoadedElf::At(table.module->l_addr, table.module->l_addr);
  const auto middle = reinterpret_cast<std::uint64_t>(table.address);
  const auto address = [](const std::uint8_t* at) { return reinterpret_cast<std::uint64_t>(at); };
  const unwind::ByteRange data = libc.SegmentHolding(middle);
  const std::uint64_t from = std::max(middle - kReachBytes, (address(data.begin) + 7) & -8UL);
  const std::uint64_t to = std::min(middle + kReachBytes, address(data.end));
  // The pages that the loader has made read-only. Some versions leave the tables writable.
  const std::uint64_t page_bytes = getauxval(AT_PAGESZ);
  const std::uint64_t first_page = address(libc.Relro().begin) & -page_bytes;
  const std::uint64_t bytes = (address(libc.Relro().end) & -page_bytes) - first_page;
  if (Syscall(SYS_mprotect, first_page, bytes, PROT_READ | PROT_WRITE) != 0) return;
  RedirectAll(from, to);
  Syscall(SYS_mprotect, first_page, bytes, PROT_READ);
}

}  // namespace stallprof::sampler
