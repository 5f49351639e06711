// POSIX I/O, and the calls that open, close or replace a descriptor.
#include <cerrno>
#include <climits>
#include <cstdio>

#include "sampler/file_calls.h"
#include "sampler/timed_hook.h"
#include "sampler/waits.h"

namespace stallprof::sampler {
namespace {

using recording::Direction;

template <Direction kDirection>
[[gnu::noinline]] long Move(const HookedCall& hooked) {
  return TimeFileCall(hooked.operation, hooked.caller, FileOf(hooked.Int(0)), kDirection, hooked);
}

constexpr auto Read = Move<Direction::kIn>;
constexpr auto Write = Move<Direction::kOut>;
constexpr auto Use = Move<Direction::kNone>;

// Bytes that are peeked at will be read again.
template <std::size_t kFlags>
long Receive(const HookedCall& hooked) {
  return (hooked.Int(kFlags) & MSG_PEEK) != 0 ? Use(hooked) : Read(hooked);
}

template <Direction kDirection>
long MoveMessages(const HookedCall& hooked) {
  return TimeFileCall(hooked.operation, hooked.caller, FileOf(hooked.Int(0)), kDirection, hooked,
                      [&hooked](long result) {
                        long bytes = 0;
                        for (int i = 0; i < static_cast<int>(result); ++i) {
                          bytes += hooked.Pointer<mmsghdr>(1)[i].msg_len;
                        }
                        return (hooked.Int(3) & MSG_PEEK) != 0 ? 0 : bytes;
                      });
}

// The time goes to the file that is written.
template <std::size_t kFrom, std::size_t kTo>
[[gnu::noinline]] long Copy(const HookedCall& hooked) {
  const std::optional<File> from = FileOf(hooked.Int(kFrom));
  const std::optional<File> to = FileOf(hooked.Int(kTo));
  if (!from || !to || (!IsWorthTiming(from) && !IsWorthTiming(to))) return hooked();
  Call call(hooked.operation, hooked.caller);
  call.About(to->object);
  const long result = hooked();
  call.Count(TransferOf(*to, Direction::kOut, result));
  call.Count(TransferOf(*from, Direction::kIn, result));
  call.End();
  return result;
}

// For a call whose file is known only afterwards. `file_of` takes its result.
template <typename FileOfResult>
[[gnu::always_inline]] inline long TimeThenName(const HookedCall& hooked, FileOfResult file_of) {
  const bool is_nested = IsInCall();
  Call call(hooked.operation, hooked.caller);
  const long result = hooked();
  call.Stop();
  const std::optional<File> file = file_of(result);
  if (file && (file->is_notable || !is_nested)) {
    call.Count({file->object});
    call.End();
  } else {
    call.Drop();
  }
  return result;
}

std::optional<File> Opened(int descriptor) {
  if (descriptor < 0) return UnopenedFile();
  ForgetDescriptor(descriptor);  // Even in a thread that is not sampled.
  return FileOfNew(descriptor);
}

[[gnu::noinline]] long Open(const HookedCall& hooked) {
  return TimeThenName(hooked, [](long result) { return Opened(static_cast<int>(result)); });
}

[[gnu::noinline]] long OpenStream(const HookedCall& hooked) {
  return TimeThenName(hooked, [](long stream) {
    return Opened(stream == 0 ? -1 : reinterpret_cast<const FILE*>(stream)->_fileno);
  });
}

// It closes the stream's descriptor if it fails, past every other hook.
long ReopenStream(const HookedCall& hooked) {
  const int descriptor = hooked.Pointer<FILE>(2)->_fileno;
  const long result = OpenStream(hooked);
  if (result == 0) ForgetDescriptor(descriptor);
  return result;
}

// Only after these outcomes is the address known to be readable.
long Connect(const HookedCall& hooked) {
  return TimeThenName(hooked, [&hooked](long result) -> std::optional<File> {
    ForgetDescriptor(hooked.Int(0));
    if (static_cast<int>(result) != 0 && errno != EINPROGRESS) return UnopenedFile();
    return FileOfConnected(hooked.Int(0), hooked.Pointer<sockaddr>(1), hooked.Int(2));
  });
}

long Accept(const HookedCall& hooked) {
  const long result = Wait(hooked);
  if (static_cast<int>(result) >= 0) NameAccepted(static_cast<int>(result), hooked.Int(0));
  return result;
}

long Close(const HookedCall& hooked) {
  return TimeClose(hooked.operation, hooked.caller, hooked.Int(0), hooked);
}

long Replace(const HookedCall& hooked, unsigned first, unsigned last) {
  ForgetDescriptors(first, last);
  const long result = hooked();
  ForgetDescriptors(first, last);
  return result;
}

long Duplicate(const HookedCall& hooked) { return Replace(hooked, hooked.Int(1), hooked.Int(1)); }
long CloseRange(const HookedCall& hooked) { return Replace(hooked, hooked.Int(0), hooked.Int(1)); }
long CloseFrom(const HookedCall& hooked) {
  return Replace(hooked, std::max(hooked.Int(0), 0), UINT_MAX);
}

// glibc's DIR starts with its descriptor.
long CloseDirectory(const HookedCall& hooked) {
  const int* descriptor = hooked.Pointer<int>(0);
  return descriptor == nullptr ? hooked() : Replace(hooked, *descriptor, *descriptor);
}

}  // namespace

STALLPROF_TIMED_HOOK(read, kIo, Read)
STALLPROF_TIMED_HOOK_AS(__read_chk, read, kIo, Read)
STALLPROF_TIMED_HOOK(readv, kIo, Read)
STALLPROF_TIMED_HOOK_AS(__pread_chk, pread, kIo, Read)
STALLPROF_TIMED_HOOK_AS(__pread64_chk, pread, kIo, Read)
STALLPROF_TIMED_HOOK(preadv2, kIo, Read)
STALLPROF_TIMED_HOOK_AS(preadv64v2, preadv2, kIo, Read)
STALLPROF_TIMED_HOOK(write, kIo, Write)
STALLPROF_TIMED_HOOK(writev, kIo, Write)
STALLPROF_TIMED_HOOK(pwritev2, kIo, Write)
STALLPROF_TIMED_HOOK_AS(pwritev64v2, pwritev2, kIo, Write)

#define STALLPROF_HOOK_WITH_64(symbol, handle) \
  STALLPROF_TIMED_HOOK(symbol, kIo, handle)    \
  STALLPROF_TIMED_HOOK_AS(symbol##64, symbol, kIo, handle)
STALLPROF_HOOK_WITH_64(pread, Read)
STALLPROF_HOOK_WITH_64(preadv, Read)
STALLPROF_HOOK_WITH_64(pwrite, Write)
STALLPROF_HOOK_WITH_64(pwritev, Write)
STALLPROF_HOOK_WITH_64(ftruncate, Use)
STALLPROF_HOOK_WITH_64(fallocate, Use)
STALLPROF_HOOK_WITH_64(posix_fallocate, Use)
STALLPROF_HOOK_WITH_64(sendfile, (Copy<1, 0>))
STALLPROF_HOOK_WITH_64(open, Open)
STALLPROF_HOOK_WITH_64(openat, Open)
STALLPROF_HOOK_WITH_64(creat, Open)
STALLPROF_HOOK_WITH_64(fopen, OpenStream)
STALLPROF_HOOK_WITH_64(freopen, ReopenStream)

STALLPROF_TIMED_HOOK_AS(__open_2, open, kIo, Open)
STALLPROF_TIMED_HOOK_AS(__open64_2, open, kIo, Open)
STALLPROF_TIMED_HOOK_AS(__openat_2, openat, kIo, Open)
STALLPROF_TIMED_HOOK_AS(__openat64_2, openat, kIo, Open)
STALLPROF_TIMED_HOOK(close, kIo, Close)
STALLPROF_TIMED_HOOK(fsync, kIo, Use)
STALLPROF_TIMED_HOOK(fdatasync, kIo, Use)
STALLPROF_TIMED_HOOK(syncfs, kIo, Use)
STALLPROF_TIMED_HOOK(sync_file_range, kIo, Use)
STALLPROF_TIMED_HOOK(copy_file_range, kIo, (Copy<0, 2>))
STALLPROF_TIMED_HOOK(splice, kIo, (Copy<0, 2>))

STALLPROF_TIMED_HOOK(connect, kIo, Connect)
STALLPROF_TIMED_HOOK(accept, kCondition, Accept)
STALLPROF_TIMED_HOOK(accept4, kCondition, Accept)
STALLPROF_TIMED_HOOK(send, kIo, Write)
STALLPROF_TIMED_HOOK(sendto, kIo, Write)
STALLPROF_TIMED_HOOK(sendmsg, kIo, Write)
STALLPROF_TIMED_HOOK(sendmmsg, kIo, MoveMessages<Direction::kOut>)
STALLPROF_TIMED_HOOK(recv, kIo, Receive<3>)
STALLPROF_TIMED_HOOK_AS(__recv_chk, recv, kIo, Receive<4>)
STALLPROF_TIMED_HOOK(recvfrom, kIo, Receive<3>)
STALLPROF_TIMED_HOOK(recvmsg, kIo, Receive<2>)
STALLPROF_TIMED_HOOK(recvmmsg, kIo, MoveMessages<Direction::kIn>)

// The only one with a seventh argument.
STALLPROF_HOOK long HookCheckedRecvfrom(STALLPROF_WORDS, long g) asm("__recvfrom_chk");
long HookCheckedRecvfrom(STALLPROF_WORDS, long g) {
  static constexpr recording::Operation kOperation{recording::CallKind::kIo, {"recvfrom"}};
  static constinit NextFunction next{};
  next.Bind("__recvfrom_chk");
  return TimeFileCall(kOperation, __builtin_return_address(0), FileOf(static_cast<int>(a)),
                      (e & MSG_PEEK) != 0 ? Direction::kNone : Direction::kIn, [=] {
                        return next.function<decltype(HookCheckedRecvfrom)>()(a, b, c, d, e, f, g);
                      });
}

STALLPROF_TIMED_HOOK(dup2, kNone, Duplicate)
STALLPROF_TIMED_HOOK(dup3, kNone, Duplicate)
STALLPROF_TIMED_HOOK(close_range, kNone, CloseRange)
STALLPROF_TIMED_HOOK(closefrom, kNone, CloseFrom)
STALLPROF_TIMED_HOOK(closedir, kNone, CloseDirectory)

}  // namespace stallprof::sampler
